//! Inputs that take the rarer paths of the GPU's sort by bin, and of what counts on it.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Error, Options, System, neighbor_pairs};

use crate::harness::{GPU, Suite, Variant, scaled};
use crate::scene::{Scene, diagonal};

pub fn register(suite: &mut Suite) {
    suite.dtypes(a_crowded_bucket_finds_what_the_cpu_does);
    suite.gpu(large_a_crowded_bin_has_the_order_of_its_atoms);
    suite.gpu(large_shuffled_crystals_have_three_pairs_an_atom);
    suite.dtypes(rows_with_many_images_are_counted_over_half_shells);
    suite.gpu(a_faulty_atom_is_named_from_any_stretch);
}

/// All atoms lie in the table's first entries, and shared memory has no room for them.
fn a_crowded_bucket_finds_what_the_cpu_does(variant: Variant) {
    let mut rng = Rng::with_seed(1);
    let positions = Vec::from_iter((0..2800).map(|_| [14.0, 9.0, 1.0].map(|end| end * rng.f64())));
    let scene = Scene::new(&positions, 1.0).cube(14.1);
    let on_cpu = Variant { device: Device::Cpu, ..variant };
    for sorted in [false, true] {
        let chosen = |options: Options| options.sorted(sorted).full(sorted);
        let expected = scene.search(on_cpu, chosen).unwrap().sorted();
        assert!(scene.search(variant, chosen).unwrap().sorted() == expected, "sorted: {sorted}");
    }
}

/// The atoms arrive in many rounds, and each is ranked only among those that arrived nearby.
fn large_a_crowded_bin_has_the_order_of_its_atoms() {
    let mut rng = Rng::with_seed(2);
    let positions = Vec::from_iter((0..9000).map(|_| [(); 3].map(|()| 0.5 * rng.f64())));
    let tensors = Scene::new(&positions, 1.0).tensors(Variant::on(GPU));
    let pairs = || tensors.search(&Options::new(1.0)).unwrap().outputs().unwrap().pairs.copy();
    let first = pairs();
    let keys = first.get(0) * 9000 + first.get(1);
    let all = Tensor::triu_indices(9000, 9000, 1, (Kind::Int64, GPU));
    assert!(keys.sort(0, false).0.equal(&(all.get(0) * 9000 + all.get(1))));
    assert!((0..10).all(|_| pairs().equal(&first)));
}

/// With size, a block takes several stretches, then groups them off chip, and then the buckets widen.
fn large_shuffled_crystals_have_three_pairs_an_atom() {
    tch::manual_seed(3);
    for side in [110_i64, 240, 320] {
        let atoms = side.pow(3);
        let numbers = Tensor::randperm(atoms, (Kind::Int64, GPU));
        let along = |step: i64| numbers.floor_divide_scalar(step).remainder(side);
        let positions = Tensor::stack(&[1, side, side * side].map(along), 1).to_kind(Kind::Float);
        let cell = Tensor::eye(3, (Kind::Float, GPU)) * side;
        let options = Options::new(1.2).index_dtype(Kind::Int);
        let list = neighbor_pairs(&System::new(&positions).cell(&cell), &options).unwrap();
        let outputs = list.outputs().unwrap();
        let bonds = outputs.pairs.flatten(0, 1).bincount::<Tensor>(None, atoms);
        assert_eq!(bonds.eq(6).all().int64_value(&[]), 1, "{atoms} atoms");
        assert_eq!(outputs.distances.eq(1.0).all().int64_value(&[]), 1, "{atoms} atoms");
    }
}

/// Such rows are deferred only as they are written. A few are then cut into parts, and many are not.
fn rows_with_many_images_are_counted_over_half_shells(variant: Variant) {
    let mut rng = Rng::with_seed(4);
    let on_cpu = Variant { device: Device::Cpu, ..variant };
    for atoms in [1300, 2500].into_iter().take(scaled(2, 1)) {
        let cell = [150.0, 150.0, 1.5];
        let positions =
            Vec::from_iter((0..atoms).map(|_| cell.map(|side| side * (3.0 * rng.f64() - 1.0))));
        let scene = Scene::new(&positions, 4.0).cell(diagonal(cell));
        for self_pairs in [false, true] {
            let exact = |options: Options| options.full(true).sorted(true).self_pairs(self_pairs);
            let expected = scene.search(on_cpu, exact).unwrap().slots;
            let padded = |options| exact(options).capacity(expected.len() + 5);
            for found in [scene.search(variant, exact), scene.search(variant, padded)] {
                found.unwrap().assert_is(&expected, (atoms, self_pairs));
            }
        }
    }
}

/// The buckets are settled before the faults are read.
fn a_faulty_atom_is_named_from_any_stretch() {
    for (atom, periodic) in [(0, true), (1777, false), (2999, true)] {
        let mut scene = Scene::liquid(3000, 5).pbc([periodic; 3]);
        scene.positions[atom][1] = f64::NAN;
        for sorted in [false, true] {
            let chosen = |options: Options| options.sorted(sorted).full(true).capacity(200_000);
            let error = scene.search(Variant::on(GPU), chosen).unwrap_err();
            assert_eq!(error, Error::NonFinitePosition { atom });
        }
    }
}
