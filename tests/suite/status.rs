//! The status of an ordinary call.

use std::task::Poll;

use tch::Cuda;
use tch_neighbors::{CudaStream, Error, NeighborStatus, Options};

use crate::harness::{GPU, Suite, Variant, queue_long_kernel, stream_is_busy};
use crate::scene::{Found, Scene};

pub fn register(suite: &mut Suite) {
    suite.variants(overflow_is_raised_by_every_access_and_the_next_call_works);
    suite.devices(defer_hands_over_nan_and_the_status);
    suite.gpu(timed_first_access_returns_while_later_work_runs);
    suite.gpu(timed_a_call_with_a_capacity_never_waits);
    suite.gpu(timed_the_search_follows_the_current_stream);
}

const _: fn() = || {
    fn shareable<T: Send + Sync>() {}
    shareable::<NeighborStatus>();
};

fn overflow_is_raised_by_every_access_and_the_next_call_works(variant: Variant) {
    let tensors = Scene::on_x(&[0.0, 1.0, 2.0], 5.0).tensors(variant);
    let options = variant.options(5.0).full(true);
    let list = tensors.search(&options.clone().capacity(2)).unwrap();
    let expected = Error::TooManyPairs { required: 6, capacity: 2 };
    assert_eq!(list.tensors().unwrap_err(), expected);
    assert_eq!(list.count().unwrap_err(), expected);
    assert_eq!(list.mask().unwrap_err(), expected);
    assert_eq!(list.shifts().unwrap_err(), expected);
    list.status().reset().unwrap();
    assert_eq!(list.status().poll(), Poll::Ready(Err(expected)));
    assert_eq!(tensors.search(&options.capacity(6)).unwrap().count().unwrap().int64_value(&[]), 6);

    let roomy = tensors.search(&variant.options(5.0).capacity(9)).unwrap();
    drop(roomy.count().unwrap().fill_(9));
    assert_eq!(roomy.count().unwrap().int64_value(&[]), 3);

    let liquid = Scene::liquid(2000, 1);
    let required = liquid.search(variant, |options| options).unwrap().count;
    for capacity in [0, required / 2, required - 1] {
        let error = liquid.search(variant, |options| options.capacity(capacity)).unwrap_err();
        assert_eq!(error, Error::TooManyPairs { required, capacity });
    }
}

fn defer_hands_over_nan_and_the_status(variant: Variant) {
    let list = Scene::liquid(100, 2).tensors(variant).search(&Options::new(5.0).capacity(500));
    let (outputs, status) = list.unwrap().defer_all();
    Found::read(&outputs).assert_poisoned(100);
    assert_eq!(outputs.mask().unwrap().all().int64_value(&[]), 1);
    let elsewhere = std::thread::spawn(move || status.check()).join().unwrap();
    assert!(matches!(elsewhere, Err(Error::TooManyPairs { capacity: 500, .. })));
}

fn timed_first_access_returns_while_later_work_runs() {
    let tensors = Scene::liquid(1000, 3).tensors(Variant::on(GPU));
    let options = Options::new(5.0).capacity(30_000);
    // Loading a kernel for the first time may wait for the GPU.
    queue_long_kernel();
    drop(tensors.search(&options).unwrap().tensors().unwrap());

    queue_long_kernel();
    let list = tensors.search(&options).unwrap();
    queue_long_kernel();
    assert_eq!(list.status().poll(), Poll::Pending);
    drop(list.tensors().unwrap());
    assert_eq!(list.status().poll(), Poll::Ready(Ok(())));
    assert!(stream_is_busy());
    Cuda::synchronize(0);
}

fn timed_a_call_with_a_capacity_never_waits() {
    let mut scene = Scene::liquid(4, 4).batch(&[0, 0, 1, 1]);
    (scene.cells, scene.pbc) = (vec![scene.cells[0]; 2], vec![[true; 3]; 2]);
    let (tensors, options) =
        (scene.tensors(Variant::on(GPU)), Options::new(5.0).capacity(500).shifts(true));
    let mut on_host = scene.tensors(Variant::on(GPU)).with_host_lattice();
    drop(on_host.search(&options).unwrap().tensors().unwrap());

    queue_long_kernel();
    let lists = [tensors.search(&options).unwrap(), on_host.search(&options).unwrap()];
    drop(tensors.search(&options).unwrap());
    // The host's values were taken at the call.
    drop(on_host.cell.as_mut().unwrap().fill_(f64::NAN));
    assert!(lists.iter().all(|list| list.status().poll().is_pending()));
    for list in lists {
        Found::read(list.outputs().unwrap()).assert_right(&scene, false);
    }
}

fn timed_the_search_follows_the_current_stream() {
    let tensors = Scene::liquid(100, 5).tensors(Variant::on(GPU));
    let (side, options) = (CudaStream::new(GPU).unwrap(), Options::new(5.0).capacity(5000));
    let on_side = || {
        let _guard = side.enter().unwrap();
        tensors.search(&options).unwrap()
    };
    drop(on_side().tensors().unwrap());
    queue_long_kernel();
    drop(on_side().tensors().unwrap());
    assert_ne!(CudaStream::current(GPU).unwrap().as_raw(), side.as_raw());
    assert!(stream_is_busy());
    Cuda::synchronize(0);
}
