//! A `NeighborList` with a skin always gives what a fresh search gives.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{
    CudaGraph, CudaStream, Error, NeighborList, Options, Outputs, Symmetrize, System,
    neighbor_pairs,
};

use crate::choice::Choice;
use crate::harness::{GPU, Suite, Variant, scaled};
use crate::properties::random_scene;
use crate::scene::{Found, Scene, Slot, diagonal, values};

pub fn register(suite: &mut Suite) {
    suite.dtypes(wrapping_and_shrinking);
    suite.dtypes(small_changes_need_no_rebuild);
    suite.dtypes(a_long_walk_in_a_breathing_cell);
    suite.dtypes(any_input_may_change_between_calls);
    suite.dtypes(atoms_that_close_in_are_never_missed);
    suite.dtypes(pairs_cross_each_limit_between_rebuilds);
    suite.dtypes(rows_may_have_thousands_of_candidates);
    suite.dtypes(values_may_change_in_place);
    suite.devices(a_fault_is_reported_and_leaves_no_stale_candidates);
    suite.devices(what_candidates_cannot_serve_is_searched_afresh);
    suite.devices(too_many_candidates_lose_nothing);
    suite.gpu(a_graph_and_a_stream_share_nothing);
    suite.gpu(the_device_decides_inside_a_graph);
}

fn with_skin(cutoff: f64, skin: f64) -> NeighborList {
    NeighborList::with_skin(Options::new(cutoff).full(true).shifts(true), skin).unwrap()
}

/// In their own order.
fn slots(list: &mut NeighborList, system: &System) -> Vec<Slot> {
    let found = list.run(system, |outputs| Ok::<_, Error>(Found::read(outputs))).unwrap();
    found.slots[..found.count].to_vec()
}

/// The slots and offsets are those of a fresh search, or else the fault is.
fn assert_as_fresh(list: &mut NeighborList, system: &System, sorted: &Options) {
    let read = |outputs: &Outputs| {
        let Found { mut slots, count, .. } = Found::read(outputs);
        slots.truncate(count);
        Ok((slots, outputs.offsets.as_ref().map(values::<i64>)))
    };
    let fresh = neighbor_pairs(system, sorted).and_then(|fresh| read(fresh.outputs()?));
    let found = list.run(system, read);
    assert_eq!(found.as_ref().err(), fresh.as_ref().err());
    assert!(found == fresh, "{sorted:?}");
}

fn assert_fresh(list: &mut NeighborList, scene: &Scene, variant: Variant) -> Vec<Slot> {
    let found = slots(list, &scene.tensors(variant).system());
    assert!(
        found == scene.search(variant, |options| options.full(true)).unwrap().sorted(),
        "{scene:?}"
    );
    found
}

fn wrapping_and_shrinking(variant: Variant) {
    let mut list = with_skin(2.0, 0.5);
    for (x, distance) in [(9.95, 0.95), (0.05, 1.05)] {
        let found = assert_fresh(&mut list, &Scene::on_x(&[x, 9.0], 2.0).cube(10.0), variant);
        assert!((found[0].distance - distance).abs() < 1e-6);
    }
    assert_eq!(list.rebuilds(), Ok(1));

    let mut list = with_skin(5.0, 0.3);
    for (side, pairs) in [(1.8, 4), (1.66, 6)] {
        let scene = Scene::on_x(&[0.0], 5.0).cell(diagonal([side, 20.0, 20.0]));
        assert_eq!(assert_fresh(&mut list, &scene, variant).len(), pairs);
    }
    assert!(NeighborList::with_skin(Options::new(1.0), -1.0).is_err());
}

fn jiggle(scene: &mut Scene, rng: &mut Rng, step: f64) {
    scene.positions.iter_mut().flatten().for_each(|x| *x += step * (2.0 * rng.f64() - 1.0));
}

fn strain(scene: &mut Scene, by: impl Fn([f64; 3]) -> [f64; 3]) {
    let rows = scene.positions.iter_mut().chain(scene.cells.iter_mut().flatten());
    rows.for_each(|row| *row = by(*row));
}

fn small_changes_need_no_rebuild(variant: Variant) {
    let periodic = Scene::liquid(scaled(1400, 700), 1);
    for mut scene in [
        periodic.clone().pbc([true, false, true]),
        Scene { cells: vec![], ..periodic.clone() },
        periodic,
    ] {
        let (mut list, mut rng) = (with_skin(5.0, 1.0), Rng::with_seed(1));
        for _ in 0..scaled(5, 2) {
            assert_fresh(&mut list, &scene, variant);
            jiggle(&mut scene, &mut rng, 0.04);
            strain(&mut scene, |[x, y, z]| [0.998 * x + 0.001 * y, y, 1.001 * z]);
        }
        assert_eq!(list.rebuilds(), Ok(1));
        scene.positions[7][0] += 9.0;
        assert_fresh(&mut list, &scene, variant);
        assert_eq!(list.rebuilds(), Ok(2));
    }
}

fn a_long_walk_in_a_breathing_cell(variant: Variant) {
    let (mut scene, mut rng) = (Scene { cutoff: 2.5, ..Scene::liquid(200, 2) }, Rng::with_seed(2));
    let (mut list, steps) = (with_skin(2.5, 0.6), scaled(1000, 30));
    for step in 0..steps {
        jiggle(&mut scene, &mut rng, 0.06);
        strain(&mut scene, |row| row.map(|x| x * (1.0 + 0.004 * (step as f64 / 50.0).cos())));
        let side = scene.cells[0][0][0];
        scene.positions.iter_mut().flatten().for_each(|x| *x = x.rem_euclid(side));
        assert_fresh(&mut list, &scene, variant);
    }
    assert!(
        (1 + steps / 200..steps / 3).contains(&list.rebuilds().unwrap()),
        "{:?}",
        list.rebuilds()
    );
}

fn any_input_may_change_between_calls(variant: Variant) {
    let (mut rng, mut rebuilds) = (Rng::with_seed(3), 0);
    let (lists, steps) = (scaled(150, 4), scaled(15, 8));
    for _ in 0..lists {
        let (mut scene, full) = (random_scene(&mut rng, 150), rng.bool());
        let options = Choice::random(&mut rng, &scene, full).options(variant, scene.cutoff);
        let index_dtype = rng.choice([Kind::Int, Kind::Int64]).unwrap();
        let options = options.sorted(true).shifts(rng.u8(..4) > 0).index_dtype(index_dtype);
        let mut list = NeighborList::with_skin(options.clone(), scene.cutoff * rng.f64()).unwrap();
        let choose = |rng: &mut Rng, scene: &Scene| {
            let tables = rng.choice([variant.device, Device::Cpu]).unwrap();
            Choice::random(rng, scene, full).tensors(variant.device, tables)
        };
        let (mut extras, on_host) = (choose(&mut rng, &scene), rng.bool());
        for _ in 0..steps {
            let (tensors, cutoff) = (scene.tensors(variant), scene.cutoff);
            let tensors = if on_host { tensors.with_host_lattice() } else { tensors };
            assert_as_fresh(&mut list, &extras.system(&tensors), &options);
            let atom = rng.usize(..scene.positions.len());
            match (rng.u8(..14), &mut scene.batch, scene.pbc.last_mut()) {
                (0, Some(batch), _) => batch[atom] = batch[atom.saturating_sub(1)],
                (1, _, Some(pbc)) => pbc[rng.usize(..3)] ^= true,
                (2, ..) => extras = choose(&mut rng, &scene),
                (3, ..) => strain(&mut scene, |[x, y, z]| [0.9 * x + 0.1 * z, 1.05 * y, z]),
                (4, ..) => {
                    scene.cells.iter_mut().for_each(|cell| cell[0] = cell[0].map(|x| 0.97 * x))
                }
                (5..8, ..) => (0..=atom).for_each(|atom| wrap(&mut scene, atom, &mut rng)),
                _ => jiggle(&mut scene, &mut rng, 0.05 * cutoff),
            }
        }
        rebuilds += list.rebuilds().unwrap();
    }
    // Or else this would compare fresh searches.
    assert!(rebuilds < lists * steps * scaled(6, 9) / 10, "{rebuilds}");
}

fn wrap(scene: &mut Scene, atom: usize, rng: &mut Rng) {
    let ((cell, pbc), axis, laps) = (scene.lattice_of(atom), rng.usize(..3), rng.i32(-2..3));
    for (x, step) in scene.positions[atom].iter_mut().zip(cell[axis]).filter(|_| pbc[axis]) {
        *x += f64::from(laps) * step;
    }
}

/// Two atoms start just out of reach, and use up the skin together with a shrinking cell.
fn atoms_that_close_in_are_never_missed(variant: Variant) {
    let stride = scaled(1, 12) as f64;
    for (squeeze, speed) in [(0.0, 0.004), (0.003, 0.0), (0.002, 0.002)] {
        let (squeeze, speed) = (stride * squeeze, stride * speed);
        let mut list = with_skin(2.0, 0.5);
        let mut scene = Scene::on_x(&[1.25, 8.7499], 2.0).cube(10.0);
        while assert_fresh(&mut list, &scene, variant).is_empty() {
            strain(&mut scene, |[x, y, z]| [x * (1.0 - squeeze), y, z]);
            scene.positions[0][0] -= speed;
            scene.positions[1][0] += speed;
        }
        assert_eq!(list.rebuilds(), Ok(2));
    }
}

fn pairs_cross_each_limit_between_rebuilds(variant: Variant) {
    let atoms = scaled(300, 60);
    let types = Tensor::arange(atoms as i64, (Kind::Int64, variant.device)).remainder(2);
    let (table, radii) = (Tensor::from_slice2(&[[5.0, 4.0], [3.0, 5.0]]), &types * 0.75 + 1.5);
    for limit in ["min_cutoff", "types", "radii"] {
        let (mut scene, mut rng) = (Scene::liquid(atoms, 11), Rng::with_seed(11));
        let options = Options::new(5.0).full(true).sorted(true).self_pairs(true);
        let options = options.min_cutoff(if limit == "min_cutoff" { 3.0 } else { 0.0 });
        let mut list = NeighborList::with_skin(options.clone(), 1.0).unwrap();
        for _ in 0..4 {
            let tensors = scene.tensors(variant);
            let system = match limit {
                "types" => tensors.system().types(&types).type_cutoffs(&table),
                "radii" => tensors.system().radii(&radii),
                _ => tensors.system(),
            };
            assert_as_fresh(&mut list, &system, &options);
            jiggle(&mut scene, &mut rng, 0.08);
        }
        assert_eq!(list.rebuilds(), Ok(1), "{limit}");
    }
}

fn rows_may_have_thousands_of_candidates(variant: Variant) {
    let rows = Options::new(scaled(9, 3) as f64).full(true).sorted(true).shifts(true);
    for options in [rows.clone(), rows.max_neighbors(50)] {
        let (mut scene, mut rng) = (Scene::on_x(&[0.0, 0.4], 1.0).cube(1.1), Rng::with_seed(12));
        let mut list = NeighborList::with_skin(options.clone(), 0.5).unwrap();
        for _ in 0..3 {
            jiggle(&mut scene, &mut rng, 0.04);
            assert_as_fresh(&mut list, &scene.tensors(variant).system(), &options);
        }
        assert_eq!(list.rebuilds(), Ok(1));
    }
}

fn values_may_change_in_place(variant: Variant) {
    let (mut rng, atoms) = (Rng::with_seed(7), 120);
    let tensors = Scene::liquid(atoms, 7).tensors(variant);
    let mut integers = |length, end| {
        let values: Vec<_> = (0..length).map(|_| rng.i64(0..end)).collect();
        Tensor::from_slice(&values).to(variant.device)
    };
    let [types, groups, batch] = [2, 9, 1].map(|end| integers(atoms, end));
    let [centers, active] = [(); 2].map(|()| integers(atoms, 5).gt(0));
    let (exclusions, radii) = (integers(400, 120).view([2, 200]), integers(atoms, 3) * 0.5 + 1.5);
    let table = Tensor::from_slice2(&[[5.0, 4.0], [3.0, 5.0]]).to(variant.device);
    let system = tensors.system().types(&types).type_cutoffs(&table).radii(&radii);
    let system = system.groups(&groups).batch(&batch).centers(&centers).active(&active);
    let system = system.exclusions(&exclusions);
    for options in [Options::new(5.0), Options::new(5.0).max_neighbors(4)] {
        let options = options.full(true).sorted(true).shifts(true);
        let mut list = NeighborList::with_skin(options.clone(), 1.0).unwrap();
        assert_as_fresh(&mut list, &system, &options);
        let changes = [
            (types.get(119), [1.0, 2.0], 0),
            (table.get(0).get(1), [1.0, 5.5], 0),
            (radii.get(119), [0.1, -1.0], 0),
            (groups.get(119), [-1.0, -2.0], 3),
            (batch.get(119), [1.0, -1.0], 3),
            (exclusions.get(1).get(199), [120.0, -1.0], 3),
        ];
        let _ = (centers.get(119).fill_(1), active.get(119).fill_(1));
        assert_as_fresh(&mut list, &system, &options);
        for (mut entry, others, rebuilds) in changes {
            let (before, original) = (list.rebuilds().unwrap(), entry.double_value(&[]));
            for value in others.into_iter().chain([original]) {
                let _ = entry.fill_(value);
                assert_as_fresh(&mut list, &system, &options);
            }
            assert_eq!(list.rebuilds(), Ok(before + rebuilds));
        }
        for mask in [&centers, &active] {
            let _ = mask.get(119).fill_(0);
            assert_as_fresh(&mut list, &system, &options);
        }
    }
    // An inactive atom may go anywhere.
    let options = Options::new(5.0).full(true).sorted(true);
    let mut list = NeighborList::with_skin(options.clone(), 1.0).unwrap();
    for x in [0.0, 9.0, f64::NAN] {
        let _ = (tensors.positions.get(119).fill_(x), radii.get(119).fill_(x));
        assert_as_fresh(&mut list, &system, &options);
    }
    assert_eq!(list.rebuilds(), Ok(1));
}

fn what_candidates_cannot_serve_is_searched_afresh(variant: Variant) {
    let rows = |cutoff| Options::new(cutoff).full(true).sorted(true).shifts(true);
    let (liquid, thin) = (Scene::liquid(50, 8), Scene::on_x(&[0.0], 1.0).cube(1.0 / 60.0));
    let cases = [
        (&thin, rows(1.0), 0.1),
        (&thin, rows(1.0).capacity(1_000_000), 0.1),
        (&liquid, rows(5.0), 1e30),
        (&liquid, rows(5.0), 150.0),
        (&liquid, rows(f64::INFINITY).max_neighbors(3), 1.0),
        (&liquid, rows(5.0).max_neighbors(3).tie_tolerance(0.5), 1.0),
        (&liquid, rows(5.0).max_neighbors(3).symmetrize(Symmetrize::Union), 1.0),
    ];
    for (scene, options, skin) in cases.into_iter().skip(scaled(0, 2)) {
        let mut list = NeighborList::with_skin(options.clone(), skin).unwrap();
        (0..2).for_each(|_| assert_as_fresh(&mut list, &scene.tensors(variant).system(), &options));
        assert_eq!(list.rebuilds(), Ok(2));
    }
}

/// The candidates go from none to tens of thousands, at first with no pair among them.
fn too_many_candidates_lose_nothing(variant: Variant) {
    let grid = |spacing: f64| {
        let sites = (0..2744).map(|site| [site % 14, site / 14 % 14, site / 196]);
        Scene::new(&sites.map(|site| site.map(|k| spacing * k as f64)).collect::<Vec<_>>(), 1.0)
    };
    let mut list = with_skin(1.0, 1.0);
    for spacing in [3.0, 1.1, 1.1, 0.9, 0.9] {
        assert_fresh(&mut list, &grid(spacing), variant);
    }
    let settled = list.rebuilds();
    assert_fresh(&mut list, &grid(0.91), variant);
    assert_eq!(list.rebuilds(), settled);
}

fn a_graph_and_a_stream_share_nothing() {
    let variant = Variant::on(GPU);
    let scenes = [9, 10].map(|seed| Scene::liquid(scaled(20_000, 300), seed));
    let [replayed, called] = scenes.each_ref().map(|scene| scene.tensors(variant));
    let mut list = with_skin(5.0, 1.0);
    let expected = [&called, &replayed].map(|tensors| slots(&mut list, &tensors.system()));
    let (mut graph, result) = CudaGraph::capture(GPU, || list.compute(&replayed.system())).unwrap();
    let (other, mut calls) = (CudaStream::new(GPU).unwrap(), Vec::new());
    tch::Cuda::synchronize(0);
    for _ in 0..10 {
        graph.replay().unwrap();
        let _stream = other.enter().unwrap();
        calls.push(list.compute(&called.system()).unwrap());
    }
    tch::Cuda::synchronize(0);
    assert!(Found::read(result.outputs().unwrap()).sorted() == expected[1]);
    assert!(Found::read(calls[9].outputs().unwrap()).sorted() == expected[0]);
    // With shared candidates, every call would have replaced the other's.
    assert_eq!(list.rebuilds(), Ok(3));
}

fn a_fault_is_reported_and_leaves_no_stale_candidates(variant: Variant) {
    let (scene, mut list) = (Scene::liquid(300, 4), with_skin(5.0, 1.0));
    let mut lost_atom = scene.clone();
    lost_atom.positions[5][1] = f64::NAN;
    let faults = [
        (lost_atom, Error::NonFinitePosition { atom: 5 }),
        (scene.clone().cube(0.0), Error::InvalidCell { system: 0 }),
    ];
    for (broken, error) in faults {
        assert_fresh(&mut list, &scene, variant);
        assert_eq!(
            list.compute(&broken.tensors(variant).system()).unwrap().status().check(),
            Err(error)
        );
    }
    assert_fresh(&mut list, &scene, variant);
    assert_fresh(&mut list, &Scene::liquid(200, 5), variant);
    assert_eq!(list.rebuilds(), Ok(6));
}

fn the_device_decides_inside_a_graph() {
    let (variant, mut rng) = (Variant::on(GPU), Rng::with_seed(6));
    let (mut scene, mut list) = (Scene::liquid(scaled(1400, 700), 6), with_skin(5.0, 1.0));
    let mut tensors = scene.tensors(variant);
    slots(&mut list, &tensors.system());
    let (mut graph, result) = CudaGraph::capture(GPU, || list.compute(&tensors.system())).unwrap();
    for (step, rebuilds) in [(0.05, 1), (3.0, 2), (0.05, 2)] {
        jiggle(&mut scene, &mut rng, step);
        tensors.positions.copy_(&scene.tensors(variant).positions);
        graph.replay().unwrap();
        let fresh = scene.search(variant, |options| options.full(true)).unwrap();
        assert!(Found::read(result.outputs().unwrap()).sorted() == fresh.sorted());
        assert_eq!(list.rebuilds(), Ok(rebuilds));
    }
    // The graph keeps the candidates; otherwise these would take their memory.
    let expected = Found::read(result.outputs().unwrap()).sorted();
    drop(list);
    let poison = |_| Tensor::full([128], -1, (Kind::Int, GPU));
    let _others: Vec<_> = (0..scaled(20_000, 50)).map(poison).collect();
    graph.replay().unwrap();
    assert!(Found::read(result.outputs().unwrap()).sorted() == expected);
}
