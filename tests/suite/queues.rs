//! Many calls at once, and for a long time.

use cudarc::driver::result::mem_get_info;
use tch::{Cuda, Kind, Tensor};
use tch_neighbors::{CudaStream, Error, Options, System, diagnose, neighbor_pairs};

use crate::harness::{GPU, Suite, Variant, scaled};
use crate::scene::Scene;

pub fn register(suite: &mut Suite) {
    suite.devices(held_statuses_each_keep_their_own_outcome);
    suite.devices(calls_from_several_threads_and_streams);
    suite.gpu(large_memory_is_flat_over_many_calls);
    suite.gpu(large_offsets_pass_two_to_the_31);
}

/// `atoms` atoms at one point, with room for ten pairs.
fn expected(atoms: usize) -> Result<(), Error> {
    let required = atoms * (atoms - 1) / 2;
    if required > 10 { Err(Error::TooManyPairs { required, capacity: 10 }) } else { Ok(()) }
}

fn held_statuses_each_keep_their_own_outcome(variant: Variant) {
    let positions = Tensor::zeros([9, 3], (Kind::Float, variant.device));
    let (options, pinned_before) = (Options::new(1.0).capacity(10), diagnose().pinned_bytes());
    let call = |index: usize| {
        let some = positions.narrow(0, 0, 1 + index as i64 % 9);
        neighbor_pairs(&System::new(&some), &options).unwrap().defer().1
    };
    let statuses: Vec<_> = (0..scaled(10_000, 100)).map(call).collect();
    assert!(diagnose().pinned_bytes() - pinned_before <= 1 << 20);
    for (index, status) in statuses.iter().enumerate().rev() {
        assert_eq!(status.check(), expected(1 + index % 9));
    }
}

fn calls_from_several_threads_and_streams(Variant { device, .. }: Variant) {
    let work = move |thread: usize| {
        let stream = (device == GPU).then(|| CudaStream::new(GPU).unwrap());
        let _guard = stream.map(|stream| stream.enter().unwrap());
        let positions = Tensor::zeros([3 + thread as i64, 3], (Kind::Float, device));
        for round in 0..scaled(500, 10) {
            let list = neighbor_pairs(&System::new(&positions), &Options::new(1.0).capacity(10));
            let ((.., distances), status) = list.unwrap().defer();
            assert_eq!(status.check(), expected(3 + thread));
            if round % 10 == 0 {
                assert_eq!(distances.double_value(&[0]).is_nan(), status.check().is_err());
            }
        }
    };
    std::thread::scope(|scope| (0..6).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}

fn large_memory_is_flat_over_many_calls() {
    let mut scene = Scene::liquid(4, 4).batch(&[0, 0, 1, 1]);
    scene.cells = vec![scene.cells[0]; 2];
    let tensors = scene.tensors(Variant::on(GPU)).with_host_lattice();
    let used_after = |calls: usize| {
        for call in 0..calls {
            let list = tensors.search(&Options::new(5.0).capacity(500)).unwrap();
            if call % 100 == 0 {
                list.status().check().unwrap();
            }
        }
        Cuda::synchronize(0);
        (mem_get_info().unwrap().0, diagnose().pinned_bytes())
    };
    assert_eq!(used_after(2000), used_after(100_000));
}

fn large_offsets_pass_two_to_the_31() {
    let atoms = 28_000;
    let positions = Tensor::arange(atoms, (Kind::Float, GPU)).view([-1, 1]).expand([-1, 3], false);
    let options = Options::new(1e6).full(true).index_dtype(Kind::Int).capacity(784_000_000);
    let list = neighbor_pairs(&System::new(&positions), &options).unwrap();
    let ((pairs, deltas, _), count) = (list.tensors().unwrap(), atoms * (atoms - 1));
    assert!(3 * count > 1 << 31 && list.count().unwrap().int64_value(&[]) == count);
    let (pairs, along_z) = (pairs.narrow(1, 0, count), deltas.select(1, 2));
    assert!((pairs.get(1) - pairs.get(0)).to_kind(Kind::Float).equal(&along_z.narrow(0, 0, count)));
    assert_eq!(deltas.double_value(&[783_999_999, 0]), 1e6);
}
