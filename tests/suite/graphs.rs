//! Calls captured in CUDA graphs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use tch::{Cuda, Kind, Tensor};
use tch_neighbors::{Algorithm, CudaGraph, Error, NeighborPairs, Options, diagnose};

use crate::harness::{GPU, Suite, Variant, queue_long_kernel, scaled};
use crate::scene::{Found, Scene, Tensors, diagonal};

pub fn register(suite: &mut Suite) {
    suite.gpu(replays_follow_the_cell);
    suite.gpu(replays_follow_the_batch_and_freeze_host_cells);
    suite.gpu(one_overflow_among_many_replays_is_reported);
    suite.gpu(timed_a_captured_status_is_sticky_and_never_caches_success);
    suite.gpu(a_loop_that_never_checks_still_stops);
    suite.gpu(graph_status_and_inputs_may_drop_in_any_order);
    suite.gpu(captured_steps_reuse_each_others_memory);
    suite.gpu(refused_captures_leave_cuda_usable);
    suite.gpu(a_plain_call_takes_at_most_eight_launches);
}

pub fn on_gpu(scene: &Scene) -> Tensors {
    scene.tensors(Variant::on(GPU))
}

pub fn capture(tensors: &Tensors, options: &Options) -> (CudaGraph, NeighborPairs) {
    CudaGraph::capture(GPU, || tensors.search(options)).unwrap()
}

fn count(list: &NeighborPairs) -> i64 {
    list.count().unwrap().int64_value(&[])
}

fn set_cube(tensors: &mut Tensors, side: f64) {
    drop(tensors.cell.as_mut().unwrap().fill_diagonal_(side, false));
}

/// One atom with 6 images in this cube, 18 in a cube of 3, and 56 in a cube of 2.
fn lone_atom(capacity: usize) -> (Tensors, Options) {
    (on_gpu(&Scene::on_x(&[0.0], 4.5).cube(4.0)), Options::new(4.5).full(true).capacity(capacity))
}

fn replays_follow_the_cell() {
    let (mut tensors, options) = lone_atom(64);
    let (mut graph, list) = capture(&tensors, &options);
    for (side, pairs) in [(4.0, 6), (2.0, 56), (4.0, 6)] {
        set_cube(&mut tensors, side);
        graph.replay().unwrap();
        assert_eq!(count(&list), pairs);
    }
}

fn replays_follow_the_batch_and_freeze_host_cells() {
    let mut scene = Scene::liquid(6, 1).batch(&[0; 6]);
    scene.cells = [4.0, 6.0, 9.0].map(|side| diagonal([side; 3])).into();
    for algorithm in [Algorithm::CellList, Algorithm::AllPairs] {
        let mut tensors = on_gpu(&scene).with_host_lattice();
        let (mut graph, list) =
            capture(&tensors, &Options::new(5.0).algorithm(algorithm).shifts(true).capacity(400));
        drop(tensors.cell.as_mut().unwrap().zero_());
        for batch in [[0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 2, 2], [1, 2, 2, 2, 2, 2]] {
            tensors.batch.as_mut().unwrap().copy_(&Tensor::from_slice(&batch));
            graph.replay().unwrap();
            Found::read(list.outputs().unwrap()).assert_right(&scene.clone().batch(&batch), false);
        }
        drop(tensors.batch.as_mut().unwrap().fill_(3));
        graph.replay().unwrap();
        assert_eq!(graph.check(), Err(Error::InvalidBatch { atom: 0 }));
    }
}

fn one_overflow_among_many_replays_is_reported() {
    let (mut tensors, options) = lone_atom(10);
    let (mut graph, list) = capture(&tensors, &options);
    let (replays, overflow) =
        (scaled(10_000, 40), Error::TooManyPairs { required: 56, capacity: 10 });
    for replay in 0..replays {
        set_cube(&mut tensors, if replay == replays / 2 { 2.0 } else { 4.0 });
        if let Err(error) = graph.replay() {
            assert!(replay > replays / 2 && error == overflow);
        }
    }
    assert_eq!(list.tensors().unwrap_err(), overflow);

    let (mut graph, list) = capture(&tensors, &options.capacity(56).shifts(true));
    for side in [2.0, 4.0] {
        set_cube(&mut tensors, side);
        graph.replay().unwrap();
        Found::read(list.outputs().unwrap())
            .assert_right(&Scene::on_x(&[0.0], 4.5).cube(side), true);
    }
}

fn timed_a_captured_status_is_sticky_and_never_caches_success() {
    let (mut tensors, options) = lone_atom(10);
    let accessed_in_capture = || {
        let list = tensors.search(&options)?;
        assert!(list.tensors().is_ok() && list.status().poll().is_pending());
        Ok::<_, Error>(list.defer_all())
    };
    let (mut graph, (outputs, status)) = CudaGraph::capture(GPU, accessed_in_capture).unwrap();
    assert_eq!((status.poll(), status.check()), (Poll::Pending, Err(Error::NotReplayed)));
    set_cube(&mut tensors, 4.0);
    graph.replay().unwrap();
    assert_eq!((status.check(), status.poll()), (Ok(()), Poll::Ready(Ok(()))));

    queue_long_kernel();
    for side in [3.0, 2.0, f64::NAN, 3.0, 4.0] {
        set_cube(&mut tensors, side);
        graph.replay().unwrap();
    }
    assert!(status.poll().is_pending());
    assert_eq!(status.check(), Err(Error::TooManyPairs { required: 56, capacity: 10 }));
    assert_eq!(Found::read(&outputs).count, 6);

    status.reset().unwrap();
    queue_long_kernel();
    set_cube(&mut tensors, 2.0);
    graph.replay().unwrap();
    status.reset().unwrap();
    Cuda::synchronize(0);
    assert_eq!(status.check(), Ok(()));
}

fn a_loop_that_never_checks_still_stops() {
    let (tensors, options) = lone_atom(2);
    let (mut graph, _) = capture(&tensors, &options);
    let error = (0..100_000).find_map(|_| graph.replay().err());
    assert_eq!(error, Some(Error::TooManyPairs { required: 6, capacity: 2 }));
}

fn graph_status_and_inputs_may_drop_in_any_order() {
    let scene = Scene::liquid(300, 2);
    let (mut graph, list) =
        capture(&on_gpu(&scene), &Options::new(5.0).shifts(true).capacity(9000));
    // These would reuse the inputs' memory if the graph had let go of it.
    let poison = |_| Tensor::full([128], f64::NAN, (Kind::Float, GPU));
    let _others: Vec<_> = (0..scaled(20_000, 50)).map(poison).collect();
    graph.replay().unwrap();
    drop(graph);
    Found::read(list.outputs().unwrap()).assert_right(&scene, false);

    let ((tensors, options), pinned) = (lone_atom(6), diagnose().pinned_bytes());
    for _ in 0..scaled(1500, 5) {
        let (mut graph, list) = capture(&tensors, &options);
        drop(list);
        graph.replay().unwrap();
        graph.check().unwrap();
    }
    assert_eq!(diagnose().pinned_bytes(), pinned);
}

fn captured_steps_reuse_each_others_memory() {
    let (tensors, options) = lone_atom(1 << 20);
    let step = || {
        let ((.., distances), status) = tensors.search(&options)?.defer();
        Ok::<_, Error>((distances.data_ptr() as usize, distances.sum(None), status))
    };
    let work = || (0..20).map(|_| step()).collect::<Result<Vec<_>, _>>();
    let (_graph, steps) = CudaGraph::capture(GPU, work).unwrap();
    let places = std::collections::HashSet::<_>::from_iter(steps.iter().map(|step| step.0));
    assert!(places.len() <= 3, "{} places", places.len());
}

fn refused_captures_leave_cuda_usable() {
    let (tensors, options) = lone_atom(6);
    let exact = CudaGraph::capture(GPU, || tensors.search(&Options::new(4.5)));
    assert_eq!(exact.unwrap_err(), Error::SizeUnknownInCapture);
    let nested = CudaGraph::capture(GPU, || CudaGraph::capture(GPU, || tensors.search(&options)));
    assert!(matches!(nested, Err(Error::InvalidArgument { .. })));
    let waiting =
        CudaGraph::capture(GPU, || Ok::<_, Error>(tensors.positions.f_double_value(&[0, 0])?));
    assert!(matches!(waiting, Err(Error::Torch { .. })));
    let unwinding = || -> Result<(), Error> { std::panic::resume_unwind(Box::new(())) };
    assert!(catch_unwind(AssertUnwindSafe(|| CudaGraph::capture(GPU, unwinding))).is_err());

    let launch_after_a_wait = || {
        drop(tensors.positions.f_double_value(&[0, 0]));
        tensors.search(&options)
    };
    assert!(CudaGraph::capture(GPU, launch_after_a_wait).is_err());
    assert_eq!(count(&tensors.search(&options.clone().sorted(true)).unwrap()), 6);

    assert!(Tensor::randn([4], (Kind::Float, GPU)).double_value(&[0]).is_finite());
    let (mut graph, list) = capture(&tensors, &options);
    graph.replay().unwrap();
    assert_eq!(count(&list), 6);
}

fn a_plain_call_takes_at_most_eight_launches() {
    let mut batched = Scene::liquid(3000, 3).batch(&(0..3000).collect::<Vec<_>>());
    (batched.cells, batched.pbc) = (vec![batched.cells[0]; 3000], vec![[true; 3]; 3000]);
    for scene in [Scene::liquid(10, 3), Scene::liquid(200_000, 3), batched] {
        let (graph, _) =
            capture(&on_gpu(&scene).with_host_lattice(), &Options::new(5.0).capacity(10));
        assert!((1..=8).contains(&graph.launches()), "{}", graph.launches());
    }
}
