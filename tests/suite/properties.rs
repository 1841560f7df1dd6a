//! Seeded random inputs, against the reference and against each other.

use fastrand::Rng;
use tch::{Device, Kind};
use tch_neighbors::Error;

use crate::harness::{GPU, Suite, Variant, scaled};
use crate::reference::mirror;
use crate::scene::{Cell, Found, Scene, Slot, epsilon};

pub fn register(suite: &mut Suite) {
    suite.variants(random_scenes_match_the_reference);
    suite.variants(the_full_list_is_the_half_list_and_its_mirror);
    suite.variants(pairs_within_rounding_of_the_cutoff_follow_their_returned_distance);
    suite.variants(crowded_bins);
    suite.variants(molecules_beside_large_systems);
    suite.variants(awkward_geometry_changes_no_pair);
    suite.gpu(devices_agree_bit_for_bit);
}

pub fn random_cell(rng: &mut Rng, side: f64) -> Cell {
    let mut cell = [0, 1, 2].map(|a| {
        let length = side * (0.5 + rng.f64()) * if rng.bool() { 1.0 } else { -1.0 };
        [0, 1, 2].map(|k| length * if k == a { 1.0 } else { 0.7 * (rng.f64() - 0.5) })
    });
    for _ in 0..rng.usize(0..3) {
        let (a, times) = (rng.usize(0..3), f64::from(rng.i32(-2..=2)));
        let b = (a + rng.usize(1..3)) % 3;
        cell[a] = [0, 1, 2].map(|k| cell[a][k] + times * cell[b][k]);
    }
    cell
}

/// Any cell, pbc and batch, from smaller than the cutoff to several bins wide.
pub fn random_scene(rng: &mut Rng, most_atoms: usize) -> Scene {
    let cutoff = 10f64.powf(rng.f64() * 4.0 - 2.0);
    let side = cutoff * rng.choice([0.6, 1.0, 2.0, 4.0, 7.0]).unwrap();
    let atoms = rng.usize(1..=if side < 2.0 * cutoff { most_atoms.min(12) } else { most_atoms });
    let (spread, origin) = rng.choice([(1.0, 0.0), (1.0, 0.0), (6.0, -3.0), (1.0, 300.0)]).unwrap();
    let mut scene = Scene::new(&[], cutoff);
    scene.positions =
        (0..atoms).map(|_| [(); 3].map(|()| (rng.f64() * spread + origin) * side)).collect();

    let systems = if rng.bool() { 1 } else { rng.usize(2..7) };
    if systems > 1 {
        let mut batch: Vec<_> = (0..atoms).map(|_| rng.i64(0..systems as i64)).collect();
        batch.sort_unstable();
        scene.batch = Some(batch);
    }
    let cells = rng.choice([0, 1, systems, systems]).unwrap();
    scene.cells = (0..cells).map(|_| random_cell(rng, side)).collect();
    let rows = if cells == 0 { 0 } else { rng.choice([0, 1, systems]).unwrap() };
    scene.pbc = (0..rows).map(|_| [(); 3].map(|()| rng.u8(0..3) > 0)).collect();
    scene
}

fn random_scenes_match_the_reference(variant: Variant) {
    let (mut rng, mut total) = (Rng::with_seed(2), 0);
    for _ in 0..scaled(300, 12) {
        let (scene, full) = (random_scene(&mut rng, 120), rng.bool());
        let exact = scene.search(variant, |options| options.full(full)).unwrap();
        exact.assert_right(&scene, full);
        total += exact.count;

        let capacity = exact.count + rng.choice([0, 1, 200]).unwrap();
        let index_dtype = rng.choice([Kind::Int, Kind::Int64]).unwrap();
        let options =
            variant.options(scene.cutoff).full(full).shifts(true).index_dtype(index_dtype);
        let list =
            scene.tensors(variant).with_host_lattice().search(&options.capacity(capacity)).unwrap();
        let padded = Found::read(list.outputs().unwrap());
        assert_eq!((padded.slots.len(), list.tensors().unwrap().0.kind()), (capacity, index_dtype));
        assert_eq!(list.mask().unwrap().sum(Kind::Int64).int64_value(&[]), exact.count as i64);
        assert_eq!(padded.sorted(), exact.sorted());
        padded.assert_sound(&scene, full);
    }
    assert!(total > scaled(50_000, 500));
}

fn the_full_list_is_the_half_list_and_its_mirror(variant: Variant) {
    let mut rng = Rng::with_seed(3);
    for _ in 0..scaled(60, 4) {
        let scene = random_scene(&mut rng, 300);
        let half = scene.search(variant, |options| options).unwrap().sorted();
        let mirrored =
            |slot: &Slot| Slot { pair: mirror(slot.pair), delta: slot.delta.map(|x| -x), ..*slot };
        let mut both: Vec<_> = half.iter().map(mirrored).chain(half.iter().copied()).collect();
        both.sort_by_key(|slot| slot.pair);
        assert_eq!(scene.search(variant, |options| options.full(true)).unwrap().sorted(), both);
    }
}

/// Every atom lies a few roundings from the cutoff of the first, so the fast filter cannot decide.
fn pairs_within_rounding_of_the_cutoff_follow_their_returned_distance(variant: Variant) {
    let mut rng = Rng::with_seed(4);
    let epsilon = epsilon(variant.kind);
    let mut scene = Scene::new(&[[0.3, 0.1, 0.2]], 3.0).cube(11.0);
    for _ in 0..scaled(400, 60) {
        let direction = [(); 3].map(|()| rng.f64() - 0.5);
        let length = crate::reference::dot(direction, direction).sqrt();
        let scale = 3.0 / length * (1.0 + epsilon * f64::from(rng.i32(-4..=4)));
        let lap = 11.0 * f64::from(rng.u8(0..2));
        scene.positions.push([0, 1, 2].map(|k| scene.positions[0][k] + direction[k] * scale + lap));
    }
    let mut wider = Scene { cutoff: 3.1, ..scene.clone() }.search(variant, |o| o).unwrap().sorted();
    wider.retain(|slot| slot.distance < 3.0);
    let of_first = wider.iter().filter(|slot| slot.pair.0 == 0).count();
    assert!(of_first > 10 && of_first + 10 < scene.positions.len());
    assert_eq!(scene.search(variant, |options| options).unwrap().sorted(), wider);
}

fn crowded_bins(variant: Variant) {
    let atoms = scaled(700, 100);
    let one_point = Scene::new(&vec![[1.0, 2.0, 3.0]; atoms], 1.0);
    assert_eq!(one_point.search(variant, |o| o).unwrap().pairs().len(), atoms * (atoms - 1) / 2);
    let dense = Scene { cutoff: 9.0, ..Scene::liquid(atoms, 5) };
    dense.search(variant, |options| options.full(true)).unwrap().assert_right(&dense, true);
}

fn molecules_beside_large_systems(variant: Variant) {
    let mut rng = Rng::with_seed(10);
    let random = (0..scaled(60, 30)).map(|_| rng.usize(1..70));
    let mut scene = Scene::new(&[], 5.0).batch(&[]);
    for (system, atoms) in (0..).zip(random.chain([63, 64, 65, 300, 1, 2, 128, 129, 64])) {
        scene.positions.extend(Scene::liquid(atoms, system as u64).positions);
        scene.batch.as_mut().unwrap().extend(vec![3 * system; atoms]);
    }
    for full in [false, true] {
        let exact = scene.search(variant, |options| options.full(full)).unwrap();
        exact.assert_right(&scene, full);
        let padded = scene.search(variant, |options| options.full(full).capacity(exact.count + 9));
        assert!(padded.unwrap().sorted() == exact.sorted());
        let error = scene.search(variant, |options| options.full(full).capacity(500)).unwrap_err();
        assert_eq!(error, Error::TooManyPairs { required: exact.count, capacity: 500 });
    }
    scene.positions[40][1] = f64::NAN;
    assert_eq!(
        scene.search(variant, |o| o.capacity(9)).unwrap_err(),
        Error::NonFinitePosition { atom: 40 }
    );
    scene.batch.as_mut().unwrap()[700] = -5;
    assert_eq!(
        scene.search(variant, |o| o.capacity(9)).unwrap_err(),
        Error::InvalidBatch { atom: 700 }
    );
}

fn awkward_geometry_changes_no_pair(variant: Variant) {
    let liquid = Scene::liquid(scaled(20_000, 500), 6).rounded(Kind::Float);
    let atoms_of = |scene: &Scene| -> Vec<_> {
        let slots = scene.search(variant, |options| options).unwrap().sorted();
        slots.iter().map(|slot| (slot.pair.0, slot.pair.1)).collect()
    };
    let cluster = Scene { cells: vec![], ..liquid.clone() };
    let mut stray = cluster.clone();
    stray.positions.push([1e6; 3]);
    assert_eq!(atoms_of(&stray), atoms_of(&cluster));
    assert_eq!(atoms_of(&cluster.clone().cube(1e4)), atoms_of(&cluster));

    let side = liquid.cells[0][0][0].ceil();
    let skewed =
        [[1.0, 0.0, 0.0], [8.0, 1.0, 0.0], [-3.0, 5.0, 1.0]].map(|row| row.map(|x| x * side));
    assert_eq!(atoms_of(&liquid.clone().cell(skewed)), atoms_of(&liquid.cube(side)));
}

fn devices_agree_bit_for_bit() {
    let mut rng = Rng::with_seed(7);
    let random = (0..scaled(40, 2)).map(|_| random_scene(&mut rng, 1500));
    for scene in random.chain([Scene::liquid(scaled(100_000, 2000), 8)]) {
        for variant in [Variant::on(GPU), Variant::on(GPU).double()] {
            let on = |device| scene.search(Variant { device, ..variant }, |o| o).unwrap().sorted();
            assert!(on(GPU) == on(Device::Cpu), "{} atoms, {variant:?}", scene.positions.len());
        }
    }
}
