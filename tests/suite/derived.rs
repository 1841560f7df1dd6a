//! `within` and `triplets`, against a fresh search and against loops over the list.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{CudaGraph, Error, NeighborPairs, Options, Triplets, neighbor_pairs};

use crate::choice::Choice;
use crate::harness::{GPU, Suite, Variant, queue_long_kernel, scaled};
use crate::properties::random_scene;
use crate::scene::{Found, Scene, Slot, round_to, values};

pub fn register(suite: &mut Suite) {
    suite.dtypes(within_keeps_the_near_slots_of_any_list);
    suite.dtypes(within_is_a_fresh_sorted_search);
    suite.devices(triplets_are_the_slots_that_share_a_row);
    suite.devices(triplets_of_very_uneven_rows);
    suite.devices(overflow_and_faults_are_passed_on);
    suite.devices(empty_lists_give_padding_or_nothing);
    suite.devices(senseless_calls_are_refused);
    suite.devices(gradients_flow_through_within);
    suite.gpu(both_follow_a_graphs_input);
    suite.gpu(timed_neither_waits_with_a_capacity);
}

fn sorted_full(variant: Variant, cutoff: f64) -> Options {
    variant.options(cutoff).full(true).sorted(true).shifts(true)
}

fn read(list: &NeighborPairs) -> Found {
    Found::read(list.outputs().unwrap())
}

fn offsets(list: &NeighborPairs) -> Vec<i64> {
    values(&list.offsets().unwrap().unwrap())
}

fn within_keeps_the_near_slots_of_any_list(variant: Variant) {
    let (mut rng, mut total) = (Rng::with_seed(1), 0);
    for _ in 0..scaled(150, 8) {
        let (scene, full) = (random_scene(&mut rng, 150), rng.bool());
        let (choice, tensors) = (Choice::random(&mut rng, &scene, full), scene.tensors(variant));
        let (extras, sorted) = (choice.tensors(variant.device, Device::Cpu), rng.bool());
        let options = choice.options(variant, scene.cutoff).sorted(sorted).shifts(rng.bool());
        let options = options.index_dtype(rng.choice([Kind::Int, Kind::Int64]).unwrap());
        let search = |options: &Options| neighbor_pairs(&extras.system(&tensors), options).unwrap();
        let exact = read(&search(&options));
        let list = search(&options.capacity(exact.count + rng.choice([0, 77]).unwrap()));

        let cutoff = scene.cutoff * rng.choice([1.0, 0.9, 0.66, 0.2]).unwrap();
        let mut expected = exact.slots;
        expected.retain(|slot| slot.distance < round_to(variant.kind, cutoff));
        total += expected.len();
        for capacity in [None, Some(expected.len()), Some(expected.len() + 45)] {
            let near = list.within(cutoff, capacity).unwrap();
            let Found { slots, count, .. } = read(&near);
            assert!(slots[..count] == expected, "{scene:?}");
            assert_eq!(slots.len(), capacity.unwrap_or(count));
            for slot in &slots[count..] {
                let atom = slot.pair.0.min(scene.positions.len() - 1);
                assert_eq!(*slot, Slot::padding(atom, cutoff, variant.kind));
            }
            let start = |atom| expected.partition_point(|slot| slot.pair.0 < atom) as i64;
            let starts = sorted.then(|| (0..=scene.positions.len()).map(start).collect());
            assert_eq!(near.offsets().unwrap().as_ref().map(values::<i64>), starts);
        }
    }
    assert!(total > scaled(10_000, 50));
}

fn within_is_a_fresh_sorted_search(variant: Variant) {
    let tensors = Scene::liquid(scaled(12_000, 300), 2).tensors(variant);
    let [long, fresh] = [5.0, 3.3].map(|cutoff| tensors.search(&sorted_full(variant, cutoff)));
    let near = long.unwrap().within(4.0, None).unwrap().within(3.3, None).unwrap();
    let fresh = fresh.unwrap();
    assert!(read(&near).slots == read(&fresh).slots);
    assert_eq!(offsets(&near), offsets(&fresh));
    assert!(near.reverse().unwrap().equal(&fresh.reverse().unwrap()));
    assert!(near.system_offsets(1).unwrap().equal(&fresh.system_offsets(1).unwrap()));
}

fn listed(triplets: &Triplets) -> Vec<(i64, i64)> {
    let slots = values::<i64>(&triplets.slots().unwrap());
    let (lower, upper) = slots.split_at(slots.len() / 2);
    lower.iter().copied().zip(upper.iter().copied()).collect()
}

/// Returns how many there are.
fn assert_triplets(list: &NeighborPairs, spare: usize) -> usize {
    let Found { slots, count: pairs, .. } = read(list);
    let row = |slot: usize| slots[slot].pair.0;
    let with_later = |a| (a + 1..pairs).take_while(move |&b| row(b) == row(a)).map(move |b| (a, b));
    let expected: Vec<_> =
        (0..pairs).flat_map(with_later).map(|(a, b)| (a as i64, b as i64)).collect();
    assert!(listed(&list.triplets(None).unwrap()) == expected);

    let padded = list.triplets(Some(expected.len() + spare)).unwrap();
    let (found, count) = (listed(&padded), padded.count().unwrap().int64_value(&[]) as usize);
    assert!(found[..count] == expected);
    assert_eq!(found.len(), if slots.is_empty() { 0 } else { count + spare });
    let harmless = if pairs < slots.len() { pairs } else { 0 } as i64..slots.len() as i64;
    assert!(found[count..].iter().all(|(a, b)| a == b && harmless.contains(a)));
    let mask = values::<bool>(&padded.mask().unwrap());
    assert!(mask.iter().enumerate().all(|(at, &is_listed)| is_listed == (at < count)));
    count
}

fn triplets_are_the_slots_that_share_a_row(variant: Variant) {
    let (mut rng, mut total) = (Rng::with_seed(3), 0);
    for _ in 0..scaled(200, 12) {
        let scene = random_scene(&mut rng, 60);
        let (choice, tensors) = (Choice::random(&mut rng, &scene, true), scene.tensors(variant));
        let extras = choice.tensors(variant.device, Device::Cpu);
        let options = choice.options(variant, scene.cutoff).sorted(true);
        let list = neighbor_pairs(&extras.system(&tensors), &options).unwrap();
        let capacity = rng.bool().then(|| read(&list).count + 9);
        let list = list.within(0.8 * scene.cutoff, capacity).unwrap();
        total += assert_triplets(&list, rng.choice([0, 1, 3000]).unwrap());
    }
    assert!(total > scaled(10_000, 10));
}

fn triplets_of_very_uneven_rows(variant: Variant) {
    let lonely = |range: std::ops::Range<usize>| range.map(|atom| 100.0 + 2.0 * atom as f64);
    let crowd = (0..scaled(900, 400)).map(|atom| atom as f64 / 1000.0);
    let xs: Vec<_> = lonely(0..5000).chain(crowd).chain(lonely(5000..7000)).collect();
    let tensors = Scene::on_x(&xs, 1.0).tensors(variant);
    let centers: Vec<_> =
        (0..xs.len()).map(|atom| !(5002..xs.len() - 2001).contains(&atom)).collect();
    let centers = Tensor::from_slice(&centers).to(variant.device);
    let list = neighbor_pairs(&tensors.system().centers(&centers), &sorted_full(variant, 1.0));
    assert!(assert_triplets(&list.unwrap(), 5) > 200_000);
    // A GPU takes fewer than 4,096 rows in one launch.
    for atoms in [4095, 4096, scaled(40_000, 1500)] {
        let gas = Scene { cutoff: 2.0, ..Scene::liquid(atoms, 4) }.tensors(variant);
        assert!(assert_triplets(&gas.search(&sorted_full(variant, 2.0)).unwrap(), 5) > 5000);
    }
}

fn overflow_and_faults_are_passed_on(variant: Variant) {
    let options = sorted_full(variant, 3.5);
    let search = |xs: &[f64], capacity| {
        Scene::on_x(xs, 3.5).tensors(variant).search(&options.clone().capacity(capacity)).unwrap()
    };
    let line = [0.0, 1.0, 2.0, 3.0];
    let failures = [
        (search(&line, 12), 5, Error::TooManyPairs { required: 6, capacity: 5 }),
        (search(&line, 11), 20, Error::TooManyPairs { required: 12, capacity: 11 }),
        (search(&[0.0, 1.0, f64::NAN, 3.0], 12), 20, Error::NonFinitePosition { atom: 2 }),
    ];
    for (list, capacity, error) in failures {
        let (near, status) = list.within(1.5, Some(capacity)).unwrap().defer_all();
        assert_eq!(status.check().as_ref(), Err(&error));
        Found::read(&near).assert_poisoned(4);
        let slots = capacity as i64;
        assert_eq!(values::<i64>(near.offsets.as_ref().unwrap()), [0, slots, slots, slots, slots]);
        assert_eq!(near.within(1.2, None).err().as_ref(), Some(&error));
        assert_eq!(near.triplets(None).err().as_ref(), Some(&error));
        let (triplets, status) = near.triplets(Some(7)).unwrap().defer_all();
        assert_eq!(status.check(), Err(error));
        assert!(values::<i64>(&triplets.slots).iter().all(|slot| (0..slots).contains(slot)));
        assert_eq!(values::<bool>(&triplets.mask().unwrap()), [true; 7]);
    }
    let overflow = Error::TooManyTriplets { required: 12, capacity: 11 };
    assert_eq!(search(&line, 12).triplets(Some(11)).unwrap().slots().err(), Some(overflow));
}

fn empty_lists_give_padding_or_nothing(variant: Variant) {
    for (xs, slots) in [(&[][..], 0), (&[0.0, 9.0][..], 3)] {
        let list =
            Scene::on_x(xs, 2.0).tensors(variant).search(&sorted_full(variant, 2.0)).unwrap();
        let near = list.within(1.0, Some(3)).unwrap();
        assert_eq!((read(&near).count, read(&near).slots.len()), (0, slots));
        assert_eq!(offsets(&near), vec![0; xs.len() + 1]);
        assert_eq!(read(&list.within(1.0, None).unwrap()).slots, []);
        assert_eq!(assert_triplets(&list, 4) + assert_triplets(&near, 4), 0);
    }
}

fn senseless_calls_are_refused(variant: Variant) {
    let tensors = Scene::on_x(&[0.0, 1.0], 2.0).tensors(variant);
    let search =
        |full, sorted| tensors.search(&Options::new(2.0).full(full).sorted(sorted)).unwrap();
    let name = |error| match error {
        Some(Error::InvalidArgument { argument, .. }) => argument,
        other => panic!("{other:?}"),
    };
    for cutoff in [2.1, 0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(name(search(false, false).within(cutoff, None).err()), "cutoff");
    }
    assert_eq!(name(search(true, true).within(1.0, Some(usize::MAX)).err()), "capacity");
    assert_eq!(name(search(true, true).triplets(Some(usize::MAX)).err()), "capacity");
    assert_eq!(name(search(false, true).triplets(None).err()), "triplets");
    assert_eq!(name(search(true, false).triplets(None).err()), "triplets");
}

fn gradients_flow_through_within(variant: Variant) {
    let mut tensors = Scene::liquid(60, 5).tensors(variant.double());
    tensors.positions = tensors.positions.set_requires_grad(true);
    tensors.cell = tensors.cell.map(|cell| cell.set_requires_grad(true));
    let gradients = |list: NeighborPairs| {
        let (outputs, status) = list.defer_all();
        let weights = (&outputs.deltas + 0.3).sin().sum_dim_intlist(1, false, None);
        let energy = (weights * (&outputs.distances + 1.0)).sum(None);
        let inputs = [&tensors.positions, tensors.cell.as_ref().unwrap()];
        (Tensor::cat(&Tensor::run_backward(&[energy], &inputs, false, false), 0), status.check())
    };
    let search = |cutoff| tensors.search(&Options::new(cutoff).capacity(3000)).unwrap();
    let (expected, _) = gradients(search(3.0));
    for capacity in [None, Some(1000)] {
        let (found, _) = gradients(search(5.0).within(3.0, capacity).unwrap());
        assert!(found.allclose(&expected, 1e-10, 1e-10, false));
    }
    let (poisoned, outcome) = gradients(search(5.0).within(3.0, Some(10)).unwrap());
    assert!(outcome.is_err() && values::<f64>(&poisoned).iter().all(|value| value.is_nan()));
}

fn both_follow_a_graphs_input() {
    let (variant, atoms) = (Variant::on(GPU), scaled(1500, 200));
    let mut tensors = Scene::liquid(atoms, 6).tensors(variant);
    let options = sorted_full(variant, 5.0).capacity(100 * atoms);
    let work = || {
        let near = tensors.search(&options)?.within(3.0, Some(20 * atoms))?;
        Ok::<_, Error>((near.triplets(Some(200 * atoms))?, near))
    };
    let (mut graph, (triplets, near)) = CudaGraph::capture(GPU, work).unwrap();
    for seed in 7..10 {
        tensors.positions.copy_(&Scene::liquid(atoms, seed).tensors(variant).positions);
        graph.replay().unwrap();
        let fresh = tensors.search(&sorted_full(variant, 3.0)).unwrap();
        assert!(read(&near).sorted() == read(&fresh).slots);
        let expected = listed(&fresh.triplets(None).unwrap());
        assert!(listed(&triplets)[..expected.len()] == expected);
    }
    let _ = tensors.positions.get(3).fill_(f64::NAN);
    graph.replay().unwrap();
    assert_eq!(triplets.status().check(), Err(Error::NonFinitePosition { atom: 3 }));

    let exact = CudaGraph::capture(GPU, || near.within(2.0, None));
    assert_eq!(exact.err(), Some(Error::SizeUnknownInCapture));
}

fn timed_neither_waits_with_a_capacity() {
    let variant = Variant::on(GPU);
    let tensors = Scene::liquid(400, 1).tensors(variant);
    let chain = || {
        let list = tensors.search(&sorted_full(variant, 5.0).capacity(30_000)).unwrap();
        list.within(3.0, Some(9000)).unwrap().triplets(Some(90_000)).unwrap()
    };
    chain().status().check().unwrap();
    queue_long_kernel();
    let triplets = chain();
    assert!(triplets.status().poll().is_pending());
    triplets.status().check().unwrap();
}
