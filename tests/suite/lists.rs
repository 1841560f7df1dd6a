//! `NeighborList`.

use tch::{Cuda, Device};
use tch_neighbors::{CudaGraph, Error, NeighborList, Options};

use crate::harness::{Deterministic, GPU, Suite, Variant, queue_long_kernel};
use crate::scene::{Found, Scene, Tensors};

pub fn register(suite: &mut Suite) {
    suite.devices(it_grows_ahead_of_a_slow_compression);
    suite.devices(it_follows_the_number_of_atoms);
    suite.devices(it_gives_up_room_unless_frozen_or_reserved);
    suite.devices(it_has_grown_when_it_raises);
    suite.devices(an_unread_error_is_returned_once);
    suite.devices(run_repeats_a_step_unless_frozen);
    suite.gpu(large_plans_that_do_not_fit_are_measured_anew);
    suite.gpu(timed_only_the_first_call_waits);
    suite.gpu(timed_deterministic_capacity_ignores_timing);
    suite.gpu(it_can_be_captured_once_measured);
}

/// The same 400 atoms, with every length multiplied by `scale`.
fn squeezed(scale: f64) -> Scene {
    let scene = Scene::liquid(400, 1);
    let positions: Vec<_> = scene.positions.iter().map(|row| row.map(|x| x * scale)).collect();
    Scene::new(&positions, 5.0).cube(scene.cells[0][0][0] * scale)
}

fn new_list() -> NeighborList {
    NeighborList::new(Options::new(5.0).shifts(true))
}

fn compute(list: &mut NeighborList, tensors: &Tensors) -> Result<Found, Error> {
    Ok(Found::read(list.compute(&tensors.system())?.outputs()?))
}

fn it_grows_ahead_of_a_slow_compression(variant: Variant) {
    let (mut list, mut sizes) = (new_list(), Vec::new());
    for step in 0..25 {
        let scene = squeezed(0.98f64.powi(step));
        let found = compute(&mut list, &scene.tensors(variant)).unwrap();
        assert_eq!(found.count, scene.search(variant, |options| options).unwrap().count);
        sizes.push(found.slots.len());
    }
    sizes.dedup();
    assert!(sizes.is_sorted() && (3..12).contains(&sizes.len()), "{sizes:?}");
}

fn it_follows_the_number_of_atoms(variant: Variant) {
    let mut list = new_list();
    for atoms in [0, 200, 900, 0, 50] {
        let scene = if atoms == 0 { Scene::new(&[], 5.0) } else { Scene::liquid(atoms, 2) };
        compute(&mut list, &scene.tensors(variant)).unwrap().assert_right(&scene, false);
    }
}

fn it_gives_up_room_unless_frozen_or_reserved(variant: Variant) {
    let crystal = Scene::on_x(&[0.0, 1.5], 5.0).cube(3.0).tensors(variant);
    let (gas, dense) = (squeezed(5.0).tensors(variant), squeezed(1.0).tensors(variant));
    let slots_after = |list: &mut NeighborList, tensors: &Tensors, calls: usize| {
        (0..calls).map(|_| compute(list, tensors).unwrap().slots.len()).last().unwrap()
    };
    let (mut list, need) = (new_list(), slots_after(&mut new_list(), &gas, 1));
    slots_after(&mut list, &crystal, 1);
    assert!(slots_after(&mut list, &gas, 1) > 10 * need);
    assert_eq!(slots_after(&mut list, &gas, 1), need);

    let mut lists = [(); 3].map(|()| new_list());
    let roomy = lists.each_mut().map(|list| slots_after(list, &dense, 1))[0];
    lists[1].freeze();
    lists[2].reserve(roomy / 2);
    assert_eq!(slots_after(&mut lists[0], &gas, 10), roomy);
    let [free, frozen, reserved] = lists.each_mut().map(|list| slots_after(list, &gas, 20));
    assert_eq!((free, frozen), (need, roomy));
    assert!((roomy / 2..roomy).contains(&reserved));
}

fn it_has_grown_when_it_raises(variant: Variant) {
    let (mut list, dense) = (new_list(), squeezed(0.7).tensors(variant));
    compute(&mut list, &squeezed(1.0).tensors(variant)).unwrap();
    let Err(Error::TooManyPairs { required, .. }) = compute(&mut list, &dense) else { panic!() };
    assert!(list.capacity().unwrap() > required);
    assert_eq!(compute(&mut list, &dense).unwrap().count, required);
}

fn an_unread_error_is_returned_once(variant: Variant) {
    let mut list = NeighborList::new(Options::new(5.0).capacity(10));
    let tensors = squeezed(1.0).tensors(variant);
    drop(list.compute(&tensors.system()).unwrap());
    if variant.device != Device::Cpu {
        Cuda::synchronize(0);
    }
    assert!(matches!(
        list.compute(&tensors.system()),
        Err(Error::TooManyPairs { capacity: 10, .. })
    ));
    compute(&mut list, &tensors).unwrap();

    drop(list.compute(&Scene::on_x(&[f64::NAN], 5.0).tensors(variant).system()).unwrap());
    assert_eq!([list.check(), list.check()], [Err(Error::NonFinitePosition { atom: 0 }), Ok(())]);
}

fn run_repeats_a_step_unless_frozen(variant: Variant) {
    let (mut list, mut runs) = (NeighborList::new(Options::new(5.0).capacity(10)), 0);
    let tensors = squeezed(1.0).tensors(variant);
    let mut shortest = |list: &mut NeighborList| {
        list.run(&tensors.system(), |outputs| {
            runs += 1;
            Ok::<_, Error>(outputs.distances.min().double_value(&[]))
        })
    };
    list.freeze();
    assert!(matches!(shortest(&mut list), Err(Error::TooManyPairs { .. })));
    assert_eq!(list.capacity(), Some(10));
    let mut list = NeighborList::new(Options::new(5.0).capacity(10));
    assert!(shortest(&mut list).unwrap() < 5.0);
    assert_eq!(runs, 3);
}

fn large_plans_that_do_not_fit_are_measured_anew() {
    let variant = Variant::on(GPU);
    let (mut list, tensors) = (new_list(), squeezed(1.0).tensors(variant.double()));
    list.reserve(1 << 32);
    let expected = squeezed(1.0).search(variant.double(), |options| options).unwrap();
    let result = list.compute(&tensors.system()).unwrap();
    assert_eq!(result.count().unwrap().int64_value(&[]), expected.count as i64);
}

fn timed_only_the_first_call_waits() {
    let (mut list, tensors) = (new_list(), squeezed(1.0).tensors(Variant::on(GPU)));
    compute(&mut list, &tensors).unwrap();
    queue_long_kernel();
    let results = [(); 3].map(|()| list.compute(&tensors.system()).unwrap());
    assert!(results[0].status().poll().is_pending());
    assert_ne!(
        results[0].tensors().unwrap().1.data_ptr(),
        results[1].tensors().unwrap().1.data_ptr()
    );
}

fn timed_deterministic_capacity_ignores_timing() {
    let _switch = Deterministic::on();
    let steps = [1.0, 0.945, 0.945, 0.945].map(|scale| squeezed(scale).tensors(Variant::on(GPU)));
    let capacities = |between_calls: &dyn Fn()| {
        let mut list = new_list();
        let sizes = steps.each_ref().map(|tensors| {
            let ((.., distances), _status) = list.compute(&tensors.system()).unwrap().defer();
            between_calls();
            distances.size()
        });
        list.check().unwrap();
        sizes
    };
    assert_eq!(capacities(&|| Cuda::synchronize(0)), capacities(&queue_long_kernel));
}

fn it_can_be_captured_once_measured() {
    let (mut list, mut tensors) = (new_list(), squeezed(1.0).tensors(Variant::on(GPU)));
    let unmeasured = CudaGraph::capture(GPU, || list.compute(&tensors.system()));
    assert_eq!(unmeasured.unwrap_err(), Error::SizeUnknownInCapture);
    compute(&mut list, &tensors).unwrap();
    let (mut graph, _) = CudaGraph::capture(GPU, || list.compute(&tensors.system())).unwrap();

    let dense = squeezed(0.8).tensors(Variant::on(GPU));
    tensors.positions.copy_(&dense.positions);
    tensors.cell.as_mut().unwrap().copy_(&dense.cell.unwrap());
    graph.replay().unwrap();
    assert!(matches!(graph.check(), Err(Error::TooManyPairs { .. })));
    graph.reset().unwrap();
    let (mut graph, result) = CudaGraph::capture(GPU, || list.compute(&tensors.system())).unwrap();
    graph.replay().unwrap();
    Found::read(result.outputs().unwrap()).assert_right(&squeezed(0.8), false);
}
