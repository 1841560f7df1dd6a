//! Sorted lists, the matrix and the cell list.

use fastrand::Rng;
use tch::{Kind, Tensor};
use tch_neighbors::{CellOutputs, CudaGraph, Error, Options, cell_list, neighbor_matrix};

use crate::choice::Choice;
use crate::gradients::{assert_close, differentiable, energy, gradients};
use crate::harness::{Deterministic, GPU, Suite, Variant, scaled};
use crate::properties::random_scene;
use crate::reference::{Pair, delta, dot, mirror};
use crate::scene::{Found, Scene, Slot, Tensors, values};

pub fn register(suite: &mut Suite) {
    suite.dtypes(sorted_lists_have_offsets_and_reverses);
    suite.devices(a_failed_sorted_list_stays_in_range);
    suite.dtypes(the_deterministic_switch_sorts_and_repeats_bit_for_bit);
    suite.dtypes(the_matrix_has_the_rows_of_the_full_list);
    suite.devices(a_narrow_matrix_names_the_atom_and_the_width);
    suite.devices(the_matrix_is_differentiable_twice);
    suite.dtypes(the_documented_walk_yields_the_pair_list);
    suite.gpu(every_format_replays_in_a_graph);
}

fn sorted_lists_have_offsets_and_reverses(variant: Variant) {
    let mut rng = Rng::with_seed(21);
    let long_rows = Scene { cutoff: 9.0, ..Scene::liquid(scaled(600, 40), 1) };
    let scenes: Vec<_> = (0..scaled(60, 4)).map(|_| random_scene(&mut rng, 300)).collect();
    for scene in scenes.into_iter().chain([
        long_rows,
        Scene::liquid(scaled(5000, 200), 2),
        Scene::new(&[], 1.0),
    ]) {
        let expected = scene.search(variant, |options| options.full(true)).unwrap().sorted();
        let options = variant.options(scene.cutoff).full(true).sorted(true).shifts(true);
        let list = scene
            .tensors(variant)
            .search(&options.index_dtype(Kind::Int).capacity(expected.len() + 5))
            .unwrap();
        let found = Found::read(list.outputs().unwrap());
        assert!(found.slots[..found.count] == expected, "{scene:?}");
        found.assert_sound(&scene, true);

        let start = |atom| expected.partition_point(|slot| slot.pair.0 < atom) as i64;
        let starts: Vec<_> = (0..=scene.positions.len()).map(start).collect();
        assert_eq!(values::<i64>(&list.offsets().unwrap().unwrap()), starts);
        for (slot, reverse) in values::<i64>(&list.reverse().unwrap()).into_iter().enumerate() {
            assert_eq!(found.slots[reverse as usize].pair, mirror(found.slots[slot].pair));
            assert_eq!(reverse as usize == slot, slot >= found.count);
        }
    }
}

fn a_failed_sorted_list_stays_in_range(variant: Variant) {
    for last in [2.0, f64::NAN] {
        let options = Options::new(5.0).full(true).sorted(true).capacity(4);
        let (outputs, status) = Scene::on_x(&[0.0, 1.0, last], 5.0)
            .tensors(variant)
            .search(&options)
            .unwrap()
            .defer_all();
        Found::read(&outputs).assert_poisoned(3);
        assert_eq!(values::<i64>(outputs.offsets.as_ref().unwrap()), [0, 4, 4, 4]);
        assert_eq!(values::<i64>(&outputs.reverse().unwrap()), [0, 1, 2, 3]);
        assert!(status.check().is_err());
    }
}

fn the_deterministic_switch_sorts_and_repeats_bit_for_bit(variant: Variant) {
    let single = Scene::liquid(scaled(3000, 200), 3);
    let batch: Vec<_> = (0..single.positions.len() as i64).map(|atom| atom / 1500).collect();
    for scene in [Scene { cells: vec![single.cells[0]; 2], ..single.clone().batch(&batch) }, single]
    {
        let tensors = differentiable(scene.tensors(variant));
        let run = || {
            let list =
                tensors.search(&Options::new(5.0).shifts(true).capacity(30 * batch.len())).unwrap();
            let (_, deltas, distances) = list.tensors().unwrap();
            (
                Found::read(list.outputs().unwrap()),
                gradients(&energy(&deltas, &distances, 5.0), &tensors, false),
            )
        };
        let (free, free_gradients) = run();
        let _switch = Deterministic::on();
        let [(first, first_gradients), (_, second_gradients)] = [run(), run()];
        assert!(first.slots[..first.count] == free.sorted());
        for ((first, second), free) in
            first_gradients.iter().zip(second_gradients).zip(free_gradients)
        {
            assert!(first.equal(&second));
            assert_close(first, &free, 1e-3);
        }
    }
}

fn the_matrix_has_the_rows_of_the_full_list(variant: Variant) {
    let mut rng = Rng::with_seed(22);
    for _ in 0..scaled(60, 5) {
        let scene = random_scene(&mut rng, 100);
        let choice = Choice::random(&mut rng, &scene, true).maybe_symmetric(&mut rng);
        let (expected, atoms) = (choice.expected(&scene, variant), scene.positions.len());
        let rows: Vec<Vec<_>> = (0..atoms)
            .map(|i| expected.iter().filter(|s| s.pair.0 == i).copied().collect())
            .collect();
        let longest = rows.iter().map(Vec::len).max().unwrap();
        let (tensors, extras) =
            (scene.tensors(variant), choice.tensors(variant.device, variant.device));
        for width in [None, Some(longest + 2)] {
            let matrix = neighbor_matrix(
                &extras.system(&tensors),
                &choice.options(variant, scene.cutoff),
                width,
            )
            .unwrap();
            let (matrix, width) = (matrix.outputs().unwrap(), width.unwrap_or(longest));
            assert_eq!(matrix.deltas.size(), [atoms as i64, width as i64, 3]);
            let padded = rows.iter().enumerate().flat_map(|(i, row)| {
                let padding = Slot::padding(i, scene.cutoff, variant.kind);
                row.iter().copied().chain(std::iter::repeat(padding)).take(width)
            });
            let padded: Vec<_> = padded.collect();
            assert!(
                values::<i64>(&matrix.neighbors)
                    .into_iter()
                    .eq(padded.iter().map(|slot| slot.pair.1 as i64))
            );
            assert!(
                values::<f64>(&matrix.deltas)
                    .into_iter()
                    .eq(padded.iter().flat_map(|slot| slot.delta))
            );
            assert!(
                values::<f64>(&matrix.distances)
                    .into_iter()
                    .eq(padded.iter().map(|slot| slot.distance))
            );
            assert!(
                values::<i32>(matrix.shifts.as_ref().unwrap())
                    .into_iter()
                    .eq(padded.iter().flat_map(|slot| slot.pair.2))
            );
            assert!(
                values::<i64>(&matrix.counts)
                    .into_iter()
                    .eq(rows.iter().map(|row| row.len() as i64))
            );
            assert!(matrix.mask().unwrap().sum_dim_intlist(1, false, None).equal(&matrix.counts));
        }
    }
}

fn a_narrow_matrix_names_the_atom_and_the_width(variant: Variant) {
    let tensors = Scene::on_x(&[-9.0, 0.0, 1.0, 2.0, 20.0, 20.1, 20.2, 20.3], 1.5).tensors(variant);
    let (outputs, status) =
        neighbor_matrix(&tensors.system(), &Options::new(1.5), Some(1)).unwrap().defer_all();
    assert_eq!(status.check(), Err(Error::TooManyNeighbors { atom: 2, required: 3, width: 1 }));
    assert!(values::<f64>(&outputs.distances).into_iter().all(f64::is_nan));
    assert_eq!(values::<i64>(&outputs.counts), [1; 8]);
    assert!(values::<i64>(&outputs.neighbors).iter().all(|atom| (0..8).contains(atom)));

    let none = Scene::new(&[], 1.0).tensors(variant);
    let empty = neighbor_matrix(&none.system(), &Options::new(1.0), Some(4)).unwrap();
    assert_eq!(empty.outputs().unwrap().neighbors.size(), [0, 4]);
    let too_wide = neighbor_matrix(&tensors.system(), &Options::new(1.5), Some(usize::MAX));
    assert!(too_wide.unwrap_err().to_string().starts_with("width: expected"));
}

fn the_matrix_is_differentiable_twice(variant: Variant) {
    let (tensors, options) =
        (differentiable(Scene::liquid(20, 4).tensors(variant.double())), Options::new(5.0));
    let derivatives = |deltas: &Tensor, distances: &Tensor| {
        let first =
            gradients(&energy(&deltas.view([-1, 3]), &distances.view([-1]), 5.0), &tensors, true);
        let second = gradients(&first[0].square().sum(None), &tensors, false);
        first.into_iter().chain(second)
    };
    let (matrix, _status) =
        neighbor_matrix(&tensors.system(), &options, Some(90)).unwrap().defer_all();
    let (_, deltas, distances) = tensors.search(&options.full(true)).unwrap().tensors().unwrap();
    for (found, expected) in
        derivatives(&matrix.deltas, &matrix.distances).zip(derivatives(&deltas, &distances))
    {
        assert_close(&found, &expected, 1e-11);
    }
}

/// The walk in docs/formats.md, step for step.
fn walk(scene: &Scene, cells: &CellOutputs) -> Vec<Pair> {
    let rows = |tensor: &Tensor| -> Vec<[i64; 3]> { values::<i64>(tensor).as_chunks().0.to_vec() };
    let (order, starts) = (values::<i64>(&cells.order), values::<i64>(&cells.starts));
    let (bins, wraps, grids) = (rows(&cells.bins), rows(&cells.wraps), rows(&cells.grids));
    let mut pairs = Vec::new();
    for i in 0..order.len() {
        let system = scene.system_of(i);
        let grid = &grids[if grids.len() > 5 { 5 * system as usize } else { 0 }..];
        let [xs, ys, zs] = grid[1].map(|reach| Vec::from_iter(-reach..=reach));
        let planes = xs.iter().flat_map(|&x| ys.iter().map(move |&y| (x, y)));
        for offset in planes.flat_map(|(x, y)| zs.iter().map(move |&z| [x, y, z])) {
            let laps = [0, 1, 2].map(|a| (bins[i][a] + offset[a]).div_euclid(grid[0][a]));
            let bin = [0, 1, 2].map(|a| (bins[i][a] + offset[a]).rem_euclid(grid[0][a]));
            let number = bin[0] + 19_349_663 * bin[1] + 83_492_791 * bin[2] + 73_856_093 * system;
            let cell = number as usize % (starts.len() - 1);
            for j in
                order[starts[cell] as usize..starts[cell + 1] as usize].iter().map(|&j| j as usize)
            {
                let image = |k: usize| (0..3).map(|a| laps[a] * grid[2 + a][k]).sum::<i64>();
                let pair = (i, j, [0, 1, 2].map(|k| (image(k) + wraps[i][k] - wraps[j][k]) as i32));
                let is_near = dot(delta(scene, pair), delta(scene, pair)).sqrt() < scene.cutoff;
                if bins[j] == bin
                    && scene.system_of(j) == system
                    && pair != (i, i, [0; 3])
                    && is_near
                {
                    pairs.push(pair);
                }
            }
        }
    }
    pairs.sort_unstable();
    pairs
}

fn the_documented_walk_yields_the_pair_list(variant: Variant) {
    let mut rng = Rng::with_seed(23);
    for _ in 0..scaled(80, 5) {
        let scene = random_scene(&mut rng, 150).rounded(variant.kind);
        let cells = cell_list(&scene.tensors(variant).system(), scene.cutoff).unwrap();
        let expected = crate::reference::within(&scene, scene.cutoff, 1e8).unwrap();
        assert!(walk(&scene, cells.outputs().unwrap()).iter().eq(expected.keys()), "{scene:?}");
    }
    let broken = Scene::on_x(&[0.0, f64::NAN], 1.0).tensors(variant);
    let error = cell_list(&broken.system(), 1.0).unwrap().outputs().map(drop);
    assert_eq!(error, Err(Error::NonFinitePosition { atom: 1 }));
}

fn every_format_replays_in_a_graph() {
    let on_gpu = |seed| differentiable(Scene::liquid(400, seed).tensors(Variant::on(GPU)));
    let step = |tensors: &Tensors| -> Result<_, Error> {
        let options = Options::new(5.0).full(true).sorted(true);
        let list = tensors.search(&options.clone().capacity(25_000))?;
        let (pairs, deltas, distances) = list.tensors()?;
        let forces = gradients(&energy(&deltas, &distances, 5.0), tensors, false).remove(0);
        let (matrix, _) =
            neighbor_matrix(&tensors.system(), &options.max_neighbors(8), Some(8))?.defer_all();
        let (cells, _) = cell_list(&tensors.system(), 5.0)?.defer_all();
        Ok([pairs, list.reverse()?, forces, matrix.neighbors, cells.order])
    };
    let (_switch, tensors, moved) = (Deterministic::on(), on_gpu(1), on_gpu(2));
    let (mut graph, replayed) = CudaGraph::capture(GPU, || step(&tensors)).unwrap();
    tensors.positions.detach().copy_(&moved.positions.detach());
    graph.replay().unwrap();
    graph.check().unwrap();
    assert!(replayed.iter().zip(step(&moved).unwrap()).all(|(found, eager)| found.equal(&eager)));
}
