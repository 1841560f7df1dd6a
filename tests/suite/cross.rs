//! The search between two sets, against brute force on both joined into one.

use fastrand::Rng;
use tch::{Kind, Tensor};
use tch_neighbors::{
    CudaGraph, Error, Limit, NeighborPairs, Options, Queries, Result, cross_pairs,
};

use crate::clouds::Cloud;
use crate::gradients::assert_close;
use crate::harness::{GPU, Suite, Variant, scaled};
use crate::nearest::random_cap;
use crate::properties::random_scene;
use crate::reference::Cap;
use crate::scene::{Found, Scene, Slot, Tensors, diagonal, round_to, values};

pub fn register(suite: &mut Suite) {
    suite.variants(random_sets_match_brute_force);
    suite.dtypes(the_nearest_points_match_brute_force);
    suite.dtypes(large_and_vast_sets_match_brute_force);
    suite.devices(an_empty_set_gives_no_slots);
    suite.devices(faults_say_which_set);
    suite.devices(options_of_one_set_are_refused_by_name);
    suite.devices(gradients_reach_both_sets_and_the_cell_and_skip_padding);
    suite.gpu(replays_follow_both_sets);
}

/// Both have the same cells and cutoff.
#[derive(Debug)]
struct Sets {
    queries: Scene,
    points: Scene,
}

fn search(queries: &Tensors, points: &Tensors, options: &Options) -> Result<NeighborPairs> {
    let from = queries.batch.iter().fold(Queries::new(&queries.positions), Queries::batch);
    cross_pairs(&from, &points.system(), options)
}

impl Sets {
    /// Each atom becomes a query, a point or both, so some systems have only one kind.
    fn split(rng: &mut Rng, scene: &Scene) -> Self {
        let mut part = || {
            let share = rng.choice([0.1, 0.6, 1.0]).unwrap();
            let sure = rng.usize(..scene.positions.len());
            let atoms: Vec<_> =
                (0..scene.positions.len()).filter(|&at| at == sure || rng.f64() < share).collect();
            Scene {
                positions: atoms.iter().map(|&atom| scene.positions[atom]).collect(),
                batch: scene
                    .batch
                    .as_ref()
                    .map(|batch| atoms.iter().map(|&atom| batch[atom]).collect()),
                ..scene.clone()
            }
        };
        Self { queries: part(), points: part() }
    }

    fn search(&self, variant: Variant, options: &Options) -> Result<NeighborPairs> {
        search(&self.queries.tensors(variant), &self.points.tensors(variant), options)
    }

    fn expected(&self, kind: Kind, cap: Cap, min_cutoff: f64) -> Vec<Slot> {
        let (points, mut slots) = (self.points.positions.len(), Vec::new());
        // The points, and then one query at a time.
        let mut joined = self.points.rounded(kind);
        joined.batch = Some((0..=points).map(|at| self.points.system_of(at % points)).collect());
        joined.positions.push([0.0; 3]);
        for (query, &position) in self.queries.rounded(kind).positions.iter().enumerate() {
            let (system, batch) = (self.queries.system_of(query), joined.batch.as_mut().unwrap());
            (joined.positions[points], batch[points]) = (position, system);
            if batch[..points].contains(&system) {
                let admits = |slot: &Slot| {
                    slot.pair.1 < points && slot.distance >= round_to(kind, min_cutoff)
                };
                let row = cap.candidates(&joined, kind, points, admits).into_iter();
                slots.extend(
                    row.map(|slot| Slot { pair: (query, slot.pair.1, slot.pair.2), ..slot }),
                );
            }
        }
        cap.applied(slots)
    }

    /// At the exact size, with padding, and one slot short.
    fn assert_right(&self, variant: Variant, cap: Cap, min_cutoff: f64) {
        let (expected, case) =
            (self.expected(variant.kind, cap, min_cutoff), (cap, min_cutoff, self));
        let (queries, points) = (self.queries.positions.len(), self.points.positions.len());
        let options = variant.options(self.points.cutoff).shifts(true).sorted(true);
        let options = cap.onto(options.min_cutoff(min_cutoff));
        Found::read(self.search(variant, &options).unwrap().outputs().unwrap())
            .assert_is(&expected, case);

        let padded = options.clone().index_dtype(Kind::Int).capacity(expected.len() + 70);
        let list = self.search(variant, &padded).unwrap();
        let found = Found::read(list.outputs().unwrap());
        found.assert_is(&expected, case);
        let in_range = |slot: &Slot| slot.pair.0 < queries && slot.pair.1 < points;
        let padding = Slot::padding(0, self.points.cutoff, variant.kind);
        for slot in &found.slots[found.count..] {
            assert!(in_range(slot) && Slot { pair: (0, 0, slot.pair.2), ..*slot } == padding);
        }
        let starts = (0..=queries).map(|i| expected.partition_point(|slot| slot.pair.0 < i) as i64);
        assert!(values::<i64>(&list.offsets().unwrap().unwrap()).into_iter().eq(starts));
        let before = |system| {
            expected.partition_point(|slot| self.queries.system_of(slot.pair.0) < system) as i64
        };
        assert!(
            values::<i64>(&list.system_offsets(7).unwrap()).into_iter().eq((0..=7).map(before))
        );

        if let Some(capacity) = expected.len().checked_sub(1) {
            let (outputs, status) =
                self.search(variant, &options.capacity(capacity)).unwrap().defer_all();
            assert_eq!(
                status.check(),
                Err(Error::TooManyPairs { required: expected.len(), capacity })
            );
            let failed = Found::read(&outputs);
            failed.assert_poisoned(queries.max(points));
            assert!(failed.slots.iter().all(in_range));
        }
    }
}

fn random_sets_match_brute_force(variant: Variant) {
    let mut rng = Rng::with_seed(51);
    for _ in 0..scaled(120, 8) {
        let scene = random_scene(&mut rng, 200);
        let min_cutoff = rng.choice([0.0, 0.0, 0.5 * scene.cutoff]).unwrap();
        Sets::split(&mut rng, &scene).assert_right(variant, Cap::default(), min_cutoff);
    }
}

fn the_nearest_points_match_brute_force(variant: Variant) {
    let mut rng = Rng::with_seed(52);
    for cloud in Cloud::ALL.into_iter().cycle().take(scaled(70, 7)) {
        let (mut scene, side) = cloud.scene(&mut rng, scaled(400, 100));
        scene.cutoff = side * rng.choice([f64::INFINITY, f64::INFINITY, 0.3]).unwrap();
        let min_cutoff = rng.choice([0.0, 0.0, 0.05 * side]).unwrap();
        Sets::split(&mut rng, &scene).assert_right(variant, random_cap(&mut rng, side), min_cutoff);
    }
}

/// Queries reach beyond the points, which lie in two drops that are very far apart.
fn large_and_vast_sets_match_brute_force(variant: Variant) {
    let mut rng = Rng::with_seed(53);
    for (apart, side) in [(0.0, None), (0.0, Some(30.0)), (1e8, None), (1e8, Some(1e9))] {
        let mut drops = |count: usize, size: f64| {
            let place = |(at, point): (usize, &[f64; 3])| {
                let [x, y, z] = point.map(|x| (x - 0.5) * size);
                [x + apart * (at % 2) as f64, y, z]
            };
            let positions: Vec<_> =
                Cloud::Liquid.points(&mut rng, count, 0.0).iter().enumerate().map(place).collect();
            side.into_iter().fold(Scene::new(&positions, 3.0), Scene::cube)
        };
        let sets =
            Sets { queries: drops(scaled(600, 60), 45.0), points: drops(scaled(3000, 400), 30.0) };
        sets.assert_right(variant, Cap::default(), 0.0);
        sets.assert_right(variant, Cap { most: Some(3), ..Cap::default() }, 0.0);
    }
}

fn lines(queries: &[f64], points: &[f64]) -> Sets {
    Sets { queries: Scene::on_x(queries, 2.0), points: Scene::on_x(points, 2.0) }
}

fn an_empty_set_gives_no_slots(variant: Variant) {
    for sets in [lines(&[], &[0.0]), lines(&[0.0, 1.0], &[])] {
        let list = sets.search(variant, &Options::new(2.0).sorted(true).capacity(9)).unwrap();
        assert_eq!(list.tensors().unwrap().0.size(), [2, 0]);
        let offsets = values::<i64>(&list.offsets().unwrap().unwrap());
        assert_eq!(offsets, vec![0; sets.queries.positions.len() + 1]);
    }
}

fn faults_say_which_set(variant: Variant) {
    let (sound, nan) = ([0.0, 1.0], [0.0, f64::NAN]);
    let batched = |sets: Sets, of_queries: &[i64], of_points: &[i64]| {
        let points = Scene { cells: vec![diagonal([5.0; 3]); 2], ..sets.points.batch(of_points) };
        Sets { queries: sets.queries.batch(of_queries), points }
    };
    for (sets, fault) in [
        (lines(&nan, &sound), Error::NonFiniteQuery { query: 1 }),
        (lines(&nan, &nan), Error::NonFinitePosition { atom: 1 }),
        (batched(lines(&nan, &sound), &[0, 1], &[0, 0]), Error::NonFiniteQuery { query: 1 }),
        (batched(lines(&nan, &sound), &[0, 2], &[0, 1]), Error::InvalidQueryBatch { query: 1 }),
        (batched(lines(&sound, &sound), &[1, 0], &[-1, 0]), Error::InvalidBatch { atom: 0 }),
        (
            batched(lines(&[0.0, 1e8], &sound), &[0, 1], &[0, 1]),
            Limit::QueryDistanceFromCell { query: 1 }.into(),
        ),
    ] {
        for options in [Options::new(2.0), Options::new(f64::INFINITY).max_neighbors(1)] {
            assert_eq!(sets.search(variant, &options).unwrap_err(), fault);
            let (outputs, status) = sets.search(variant, &options.capacity(5)).unwrap().defer_all();
            assert_eq!(status.check(), Err(fault.clone()));
            Found::read(&outputs).assert_poisoned(2);
        }
    }
}

fn options_of_one_set_are_refused_by_name(variant: Variant) {
    let (sets, options) = (lines(&[0.0], &[1.0]), Options::new(2.0).sorted(true));
    let (queries, points) = (sets.queries.tensors(variant), sets.points.tensors(variant));
    let refuses = |outcome: Result<NeighborPairs>, start: &str| {
        let error = outcome.and_then(|list| list.reverse()).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    };
    refuses(search(&queries, &points, &options), "reverse:");
    refuses(search(&queries, &points, &options.clone().self_pairs(true)), "self_pairs:");
    refuses(search(&sets.queries.tensors(variant.double()), &points, &options), "queries:");
    let (from, mask) =
        (Queries::new(&queries.positions), Tensor::from_slice(&[true]).to(variant.device));
    refuses(cross_pairs(&from, &points.system().active(&mask), &options), "active:");
    let batched = Scene { cells: vec![diagonal([5.0; 3]); 2], ..sets.points.clone().batch(&[1]) };
    refuses(search(&queries, &batched.tensors(variant), &options), "query_batch:");
}

fn gradients_reach_both_sets_and_the_cell_and_skip_padding(variant: Variant) {
    let scene = |atoms: usize, seed| {
        let batch: Vec<_> = (0..atoms).map(|atom| (2 * atom / atoms) as i64).collect();
        Scene {
            cells: vec![diagonal([6.0; 3]), diagonal([7.0; 3])],
            ..Scene::liquid(atoms, seed).batch(&batch)
        }
    };
    let [queries, points] =
        [scene(9, 1), scene(14, 2)].map(|scene| scene.tensors(variant.double()));
    let inputs = [&queries.positions, &points.positions, points.cell.as_ref().unwrap()]
        .map(|input| input.set_requires_grad(true));
    let list = search(&queries, &points, &Options::new(5.0).shifts(true).capacity(300)).unwrap();
    let (pairs, deltas, distances) = list.tensors().unwrap();
    let count = list.count().unwrap().int64_value(&[]);
    assert!((50..300).contains(&count));

    let [i, j] = [0, 1].map(|end| pairs.get(end).narrow(0, 0, count));
    let shifts = list.shifts().unwrap().unwrap().narrow(0, 0, count).to_kind(Kind::Double);
    let cells = inputs[2].index_select(0, &queries.batch.as_ref().unwrap().index_select(0, &i));
    let plain = inputs[1].index_select(0, &j) - inputs[0].index_select(0, &i)
        + shifts.unsqueeze(1).bmm(&cells).squeeze_dim(1);
    let derivatives = |deltas: &Tensor, distances: &Tensor| {
        let energy = deltas.sin().sum(Kind::Double) + distances.cos().sum(Kind::Double);
        let first = Tensor::run_backward(&[energy], &inputs, true, true);
        let loss: Tensor = first.iter().map(|gradient| gradient.square().sum(Kind::Double)).sum();
        Tensor::run_backward(&[loss], &inputs, false, false).into_iter().chain(first)
    };
    let expected = derivatives(&plain, &plain.norm_scalaropt_dim(2, [1], false));
    for (found, expected) in derivatives(&deltas, &distances).zip(expected) {
        assert_close(&found, &expected, 1e-9);
    }
}

fn replays_follow_both_sets() {
    let (variant, atoms) = (Variant::on(GPU), scaled(2000, 100));
    let sets = |seed| Sets {
        queries: Scene::liquid(atoms / 2, seed),
        points: Scene::liquid(atoms, seed + 9),
    };
    for cap in [Cap::default(), Cap { most: Some(7), ..Cap::default() }] {
        let (mut queries, mut points) =
            (sets(0).queries.tensors(variant), sets(0).points.tensors(variant));
        let options = cap.onto(Options::new(5.0).shifts(true).sorted(true)).capacity(40 * atoms);
        let (mut graph, list) =
            CudaGraph::capture(GPU, || search(&queries, &points, &options)).unwrap();
        for sets in [1, 2].map(sets) {
            queries.positions.copy_(&sets.queries.tensors(variant).positions);
            points.positions.copy_(&sets.points.tensors(variant).positions);
            graph.replay().unwrap();
            Found::read(list.outputs().unwrap())
                .assert_is(&sets.expected(variant.kind, cap, 0.0), cap);
        }
    }
}
