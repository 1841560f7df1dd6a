//! Faults in the data: each has its type and numbers, with and without a capacity.

use tch_neighbors::{Error, Limit};

use crate::harness::{Suite, Variant, scaled};
use crate::scene::{Found, Scene, diagonal};

pub fn register(suite: &mut Suite) {
    suite.variants(non_finite_positions);
    suite.variants(invalid_cells);
    suite.variants(ignored_rows_and_empty_systems_are_no_fault);
    suite.variants(invalid_batches);
    suite.variants(limits_of_the_geometry);
    suite.variants(precedence);
    suite.variants(large_image_counts_stop_at_the_pair_limit);
    suite.devices(large_counting_stops_at_the_pair_limit_or_at_what_fits);
}

fn assert_fault(scene: &Scene, variant: Variant, expected: impl Into<Error>) {
    let (expected, options) = (expected.into(), variant.options(scene.cutoff));
    for tensors in [scene.tensors(variant), scene.tensors(variant).with_host_lattice()] {
        assert_eq!(tensors.search(&options).unwrap_err(), expected);
        let list = tensors.search(&options.clone().capacity(5).shifts(true)).unwrap();
        assert_eq!(list.tensors().unwrap_err(), expected);
        Found::read(&list.defer_all().0).assert_poisoned(scene.positions.len());
    }
    assert_eq!(Scene::on_x(&[0.0, 1.0], 2.0).search(variant, |o| o.capacity(1)).unwrap().count, 1);
}

fn non_finite_positions(variant: Variant) {
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let mut scene = Scene::liquid(scaled(9000, 600), 1);
        let last = scene.positions.len() - 1;
        (scene.positions[last][0], scene.positions[333][2]) = (value, value);
        assert_fault(&scene, variant, Error::NonFinitePosition { atom: 333 });
        assert_fault(
            &Scene::on_x(&[0.0, value], 1.0),
            variant,
            Error::NonFinitePosition { atom: 1 },
        );
    }
}

fn invalid_cells(variant: Variant) {
    let dependent = [[1.0, 2.0, 0.0], [0.0, 3.0, 1.0], [1.0, 5.0, 1.0]];
    let bad = [f64::NAN, f64::INFINITY, 0.0].map(|value| diagonal([5.0, value, 5.0]));
    for cell in bad.into_iter().chain([dependent]) {
        let scene = Scene::on_x(&[0.0, 1.0, 2.0], 2.0);
        assert_fault(&scene.clone().cell(cell), variant, Error::InvalidCell { system: 0 });
        let batched =
            Scene { cells: vec![diagonal([5.0; 3]), cell, cell], ..scene.batch(&[0, 1, 2]) };
        assert_fault(&batched, variant, Error::InvalidCell { system: 1 });
    }
    let parallel =
        Scene::on_x(&[0.0], 2.0).cell([[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [0.0, 0.0, 1.0]]);
    assert_fault(&parallel.pbc([true, true, false]), variant, Error::InvalidCell { system: 0 });
}

fn ignored_rows_and_empty_systems_are_no_fault(variant: Variant) {
    let wire =
        Scene::on_x(&[0.0], 3.5).cell(diagonal([3.0, f64::NAN, 0.0])).pbc([true, false, false]);
    assert_eq!(wire.search(variant, |o| o).unwrap().pairs(), [(0, 0, [1, 0, 0])]);
    let cells = vec![diagonal([0.0; 3]), diagonal([3.0; 3])];
    assert_eq!(
        Scene { cells, ..wire.pbc([true; 3]).batch(&[1]) }.search(variant, |o| o).unwrap().count,
        3
    );
}

fn invalid_batches(variant: Variant) {
    let scene = Scene::on_x(&[0.0, 1.0, 10.0, 11.0], 2.0);
    let with = |batch: [i64; 4]| scene.clone().batch(&batch);
    assert_fault(&with([0, 1, 0, 1]), variant, Error::InvalidBatch { atom: 2 });
    assert_fault(&with([i64::MIN, -1, 0, 0]), variant, Error::InvalidBatch { atom: 0 });
    let two_cells = Scene { cells: vec![diagonal([30.0; 3]); 2], ..with([0, 1, 2, i64::MAX]) };
    assert_fault(&two_cells, variant, Error::InvalidBatch { atom: 2 });
    let two_rows = Scene { pbc: vec![[true; 3]; 2], ..with([0, 0, 0, 2]).cube(30.0) };
    assert_fault(&two_rows, variant, Error::InvalidBatch { atom: 3 });
    let gaps = with([5, 5 + (1 << 32), i64::MAX, i64::MAX]);
    assert_eq!(gaps.search(variant, |options| options).unwrap().pairs(), [(2, 3, [0; 3])]);
}

fn limits_of_the_geometry(variant: Variant) {
    let pair = Scene::on_x(&[0.0, 1.0], 2.0);
    let images = Limit::Images { system: 0 };
    assert_fault(&pair.clone().cell(diagonal([10.0, 10.0, 1e-9])), variant, images);
    assert_fault(&Scene { cutoff: 1e9, ..pair.clone().cube(10.0) }, variant, images);
    let far = Scene::on_x(&[0.0, 1e30], 2.0).cube(10.0);
    assert_fault(&far, variant, Limit::DistanceFromCell { atom: 1 });
    let skewed = pair.clone().cell([[8.0, 0.0, 0.0], [8e6, 8.0, 0.0], [0.0, 0.0, 8.0]]);
    assert_fault(&skewed, variant, Limit::Skew { system: 0 });
    assert_fault(&pair.cube(1e100), variant.double(), Limit::CellLength { system: 0 });

    let just_inside = Scene::on_x(&[-3_999_999.0, 3_999_994.0], 2.0).cube(8.0);
    assert_eq!(just_inside.search(variant, |o| o).unwrap().pairs(), [(0, 1, [-999_999, 0, 0])]);
}

fn precedence(variant: Variant) {
    let mut scene = Scene::on_x(&[1e30, f64::NAN, 0.0, 0.0, 0.0], 2.0).batch(&[0, 0, 1, 2, 1]);
    scene.cells = [5.0, 1e-9, 0.0].map(|side| diagonal([side; 3])).into();
    assert_fault(&scene, variant, Error::InvalidBatch { atom: 4 });
    scene.batch = Some(vec![0, 0, 1, 2, 2]);
    assert_fault(&scene, variant, Error::InvalidCell { system: 2 });
    scene.cells[2] = scene.cells[0];
    assert_fault(&scene, variant, Limit::Images { system: 1 });
    scene.cells[1] = scene.cells[0];
    assert_fault(&scene, variant, Error::NonFinitePosition { atom: 1 });
    scene.positions[1][0] = 0.0;
    assert_fault(&scene, variant, Limit::DistanceFromCell { atom: 0 });
}

/// Each pair of these atoms has half a million images.
fn large_image_counts_stop_at_the_pair_limit(variant: Variant) {
    let error_with = |atoms| {
        let scene = Scene::new(&vec![[0.0; 3]; atoms], 50.0).cube(1.0);
        scene.search(variant, |options| options.full(true).capacity(10)).unwrap_err()
    };
    assert_eq!(
        error_with(2),
        Error::TooManyPairs { required: 2 * (2 * 523_155 - 1), capacity: 10 }
    );
    assert_eq!(error_with(160), Limit::Pairs.into());
}

/// A million atoms at one point have 5e11 pairs.
fn large_counting_stops_at_the_pair_limit_or_at_what_fits(variant: Variant) {
    let tensors = Scene::new(&vec![[0.0; 3]; 1_000_000], 1.0).tensors(variant.double());
    let options = variant.options(1.0).full(true).shifts(true);
    assert_eq!(
        tensors.search(&options.clone().capacity(10)).unwrap().tensors().unwrap_err(),
        Limit::Pairs.into()
    );
    // Only a machine with room for 2³² pairs meets the pair limit first.
    let error = tensors.search(&options).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { .. }) || error == Limit::Pairs.into(), "{error}");
}
