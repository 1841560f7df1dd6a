//! Selection inside the search, against selecting from the plain list afterwards.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Error, Limit, Options, Symmetrize, System, neighbor_pairs};

use crate::choice::Choice;
use crate::harness::{GPU, Suite, Variant, scaled};
use crate::properties::random_scene;
use crate::scene::{Found, Scene, diagonal, values};

pub fn register(suite: &mut Suite) {
    suite.variants(every_combination_matches_the_reference);
    suite.variants(min_cutoff_is_inclusive_and_spares_self_pairs);
    suite.dtypes(ties_go_to_the_lower_atom_and_shift);
    suite.dtypes(domains_with_ghosts_join_into_the_whole_list);
    suite.variants(bad_types_are_faults);
    suite.variants(an_asymmetric_table_needs_a_full_list_and_has_no_reverse);
    suite.variants(bad_exclusions_and_radii_are_faults);
    suite.variants(inactive_atoms_may_hold_anything);
    suite.devices(large_one_atom_may_exclude_all_others);
    suite.devices(senseless_combinations_are_refused_by_name);
    suite.gpu(large_selection_cannot_discard_pairs_without_end);
    suite.gpu(large_selection_just_within_the_limit_is_complete);
}

fn found(system: System, options: &Options) -> Found {
    Found::read(neighbor_pairs(&system, options).unwrap().outputs().unwrap())
}

fn every_combination_matches_the_reference(variant: Variant) {
    let mut rng = Rng::with_seed(11);
    for _ in 0..scaled(300, 16) {
        let (scene, full, sorted) = (random_scene(&mut rng, 150), rng.bool(), rng.bool());
        let choice = Choice::random(&mut rng, &scene, full).maybe_symmetric(&mut rng);
        let expected = choice.expected(&scene, variant);
        let table_device = if rng.bool() { variant.device } else { Device::Cpu };
        let (tensors, extras) =
            (scene.tensors(variant), choice.tensors(variant.device, table_device));
        let options = choice.options(variant, scene.cutoff).sorted(sorted);
        for options in [options.clone(), options.clone().capacity(expected.len() + rng.usize(..3))]
        {
            let found = found(extras.system(&tensors), &options);
            let listed = if sorted { found.slots[..found.count].to_vec() } else { found.sorted() };
            assert!(
                listed == expected,
                "{} for {} with {choice:?} in {scene:?}",
                listed.len(),
                expected.len()
            );
        }
        if let Some(capacity) = expected.len().checked_sub(1).filter(|_| choice.counts_exactly()) {
            let list =
                neighbor_pairs(&extras.system(&tensors), &options.capacity(capacity)).unwrap();
            assert_eq!(
                list.status().check(),
                Err(Error::TooManyPairs { required: expected.len(), capacity })
            );
            Found::read(&list.defer_all().0).assert_poisoned(scene.positions.len());
        }
    }
}

fn min_cutoff_is_inclusive_and_spares_self_pairs(variant: Variant) {
    let scene = Scene::on_x(&[0.0, 0.0, 1.0], 2.0);
    let found = scene.search(variant, |options| options.min_cutoff(1.0).self_pairs(true)).unwrap();
    assert_eq!(
        found.pairs(),
        [(0, 0), (0, 2), (1, 1), (1, 2), (2, 2)].map(|(i, j)| (i, j, [0; 3]))
    );
}

fn ties_go_to_the_lower_atom_and_shift(variant: Variant) {
    let scene = Scene::on_x(&[0.0, 2.0], 4.5).cube(4.0);
    let found = scene.search(variant, |options| options.full(true).max_neighbors(3)).unwrap();
    assert_eq!(found.pairs()[..3], [(0, 0, [-1, 0, 0]), (0, 1, [-1, 0, 0]), (0, 1, [0, 0, 0])]);
}

fn domains_with_ghosts_join_into_the_whole_list(variant: Variant) {
    // Sixty-fourths, so that moving a ghost by the box is exact.
    let mut whole = Scene::liquid(scaled(800, 100), 12).cube(21.0);
    whole.positions.iter_mut().for_each(|row| *row = row.map(|x| (x * 64.0).floor() / 64.0));
    let mut joined = Vec::new();
    for domain in [0.0..7.0, 7.0..14.0, 14.0..21.0] {
        let images = (0..whole.positions.len()).flat_map(|atom| [-1, 0, 1].map(|lap| (atom, lap)));
        let x_of = |&(atom, lap): &(usize, i32)| whole.positions[atom][0] + 21.0 * f64::from(lap);
        let local: Vec<_> = images
            .filter(|image| (domain.start - 5.0..domain.end + 5.0).contains(&x_of(image)))
            .collect();
        let place = |image: &(usize, i32)| {
            [x_of(image), whole.positions[image.0][1], whole.positions[image.0][2]]
        };
        let scene = Scene { positions: local.iter().map(place).collect(), ..whole.clone() }
            .pbc([false, true, true]);
        let owned: Vec<_> = local.iter().map(|image| domain.contains(&x_of(image))).collect();
        let (tensors, owned) =
            (scene.tensors(variant), Tensor::from_slice(&owned).to(variant.device));
        let rows =
            found(tensors.system().centers(&owned), &variant.options(5.0).full(true).shifts(true));
        joined.extend(
            rows.pairs()
                .into_iter()
                .map(|(i, j, [_, y, z])| (local[i].0, local[j].0, [local[j].1, y, z])),
        );
    }
    joined.sort_unstable();
    assert_eq!(joined, whole.search(variant, |options| options.full(true)).unwrap().pairs());
}

fn bad_types_are_faults(variant: Variant) {
    let tensors = Scene::on_x(&[0.0, 0.05, 1.0], 0.1).tensors(variant);
    let outcome = |types: [i64; 3], table: [[f32; 2]; 2]| {
        let (types, table) =
            (Tensor::from_slice(&types).to(variant.device), Tensor::from_slice2(&table));
        let [exact, padded] =
            [variant.options(0.1), variant.options(0.1).capacity(4)].map(|options| {
                let list =
                    neighbor_pairs(&tensors.system().types(&types).type_cutoffs(&table), &options)?;
                Ok(list.count()?.int64_value(&[]))
            });
        assert_eq!(exact, padded);
        exact
    };
    assert_eq!(outcome([0, 1, 1], [[0.1; 2]; 2]), Ok(1));
    assert_eq!(outcome([0, 1, 1], [[0.1, 0.0], [0.0, 0.1]]), Ok(0));
    assert_eq!(outcome([0, 2, -1], [[0.1; 2]; 2]), Err(Error::InvalidType { atom: 1 }));
    assert_eq!(outcome([0, i64::MIN, 0], [[0.1; 2]; 2]), Err(Error::InvalidType { atom: 1 }));
    let asymmetric = [[0.1, 0.02], [0.03, 0.1]];
    assert_eq!(
        outcome([0, 9, 0], asymmetric),
        Err(Error::InvalidTypeCutoffs { row: 0, column: 1 })
    );
    for entry in [0.2, -0.1, f32::NAN] {
        let table = [[0.1, 0.1], [0.1, entry]];
        assert_eq!(outcome([0; 3], table), Err(Error::InvalidTypeCutoffs { row: 1, column: 1 }));
    }
}

/// The number of pairs or the fault, which a capacity must not change.
fn count_or_fault(system: System, options: &Options) -> Result<i64, Error> {
    let [exact, padded] = [options.clone(), options.clone().capacity(40)]
        .map(|options| Ok(neighbor_pairs(&system, &options)?.count()?.int64_value(&[])));
    assert_eq!(exact, padded);
    exact
}

fn an_asymmetric_table_needs_a_full_list_and_has_no_reverse(variant: Variant) {
    let tensors = Scene::on_x(&[0.0, 2.0], 3.0).tensors(variant);
    let (types, full) =
        (Tensor::from_slice(&[0, 1]).to(variant.device), variant.options(3.0).full(true));
    for device in [Device::Cpu, variant.device] {
        let [lopsided, even] =
            [1.0, 3.0].map(|x| Tensor::from_slice2(&[[3.0, 3.0], [x, 1.0]]).to(device));
        let system = tensors.system().types(&types);
        assert_eq!(found(system.type_cutoffs(&lopsided), &full).pairs(), [(0, 1, [0; 3])]);
        let reverse = |table| {
            neighbor_pairs(&system.type_cutoffs(table), &full.clone().sorted(true))?.reverse()
        };
        assert!(reverse(&lopsided).unwrap_err().to_string().ends_with("not symmetric"));
        assert_eq!(values::<i64>(&reverse(&even).unwrap()), [1, 0]);
    }
}

fn bad_exclusions_and_radii_are_faults(variant: Variant) {
    let tensors = Scene::on_x(&[0.0, 1.0, 2.0], 3.0).tensors(variant);
    for options in [variant.options(3.0), variant.options(3.0).full(true).max_neighbors(1)] {
        let outcome = |exclusions: &[[i64; 2]], radii: [f64; 3]| {
            let pairs =
                Tensor::from_slice(exclusions.as_flattened()).view([exclusions.len() as i64, 2]);
            let (pairs, radii) =
                (pairs.tr().to(variant.device), Tensor::from_slice(&radii).to(variant.device));
            count_or_fault(tensors.system().exclusions(&pairs).radii(&radii), &options)
        };
        assert_eq!(outcome(&[], [2.0; 3]), Ok(3));
        assert_eq!(outcome(&[[1, 1]], [0.5; 3]), Ok(0));
        for stray in [3, -1, 1 << 32, i64::MIN] {
            let exclusions = [[0, 1], [stray, 0], [0, stray]];
            assert_eq!(outcome(&exclusions, [-1.0; 3]), Err(Error::InvalidExclusion { index: 1 }));
        }
        for radius in [-1e-300, f64::NAN, f64::INFINITY] {
            assert_eq!(outcome(&[], [1.0, radius, radius]), Err(Error::InvalidRadius { atom: 1 }));
        }
    }
}

/// As when a batch is padded to a fixed shape, with a last system that has no cell.
fn inactive_atoms_may_hold_anything(variant: Variant) {
    let mut scene = Scene::on_x(&[0.0, f64::NAN, 1.0, 1e30, 0.5, f64::INFINITY], 2.0)
        .batch(&[0, 0, 0, 0, 1, 1]);
    scene.cells = vec![diagonal([10.0; 3]), diagonal([0.0; 3])];
    let (tensors, device) = (scene.tensors(variant), variant.device);
    let types = Tensor::from_slice(&[0, -1, 0, 7, -1, -1]).to(device);
    let radii = Tensor::from_slice(&[1.0, f64::NAN, 1.0, -1.0, 0.0, 0.0]).to(device);
    let table = Tensor::from_slice2(&[[2.0]]);
    let system = tensors.system().types(&types).type_cutoffs(&table).radii(&radii);
    let full = variant.options(2.0).full(true).self_pairs(true);
    for options in [full.clone(), full.clone().sorted(true), full.max_neighbors(5)] {
        let outcome = |active: [u8; 6]| {
            let active = Tensor::from_slice(&active).to_kind(Kind::Bool).to(device);
            count_or_fault(system.active(&active), &options)
        };
        assert_eq!(outcome([1, 0, 1, 0, 0, 0]), Ok(4));
        assert_eq!(outcome([0; 6]), Ok(0));
        assert_eq!(outcome([0, 1, 1, 0, 0, 0]), Err(Error::NonFinitePosition { atom: 1 }));
        assert_eq!(outcome([0, 0, 0, 1, 0, 0]), Err(Limit::DistanceFromCell { atom: 3 }.into()));
        assert_eq!(outcome([1, 0, 1, 0, 1, 0]), Err(Error::InvalidCell { system: 1 }));
    }
}

fn large_one_atom_may_exclude_all_others(variant: Variant) {
    let scene = Scene::liquid(scaled(30_000, 300), 5);
    let (tensors, options) = (scene.tensors(variant), variant.options(5.0).shifts(true));
    let others = Tensor::arange(scene.positions.len() as i64, (Kind::Int64, variant.device));
    let exclusions = Tensor::stack(&[others.full_like(77), others], 0);
    let mut expected = found(tensors.system(), &options).pairs();
    expected.retain(|&(i, j, _)| i != 77 && j != 77);
    assert!(found(tensors.system().exclusions(&exclusions), &options).pairs() == expected);
}

fn senseless_combinations_are_refused_by_name(variant: Variant) {
    let tensors = Scene::on_x(&[0.0, 1.0], 2.0).tensors(variant);
    let ones = |kind| Tensor::ones([2], (kind, variant.device));
    let (system, mask, types) = (tensors.system(), ones(Kind::Bool), ones(Kind::Int64));
    let (half, sorted) = (Options::new(2.0), Options::new(2.0).full(true).sorted(true));
    let refuses = |system: System, options: &Options, start: &str, end: &str| {
        let error = neighbor_pairs(&system, options)
            .and_then(|list| list.reverse())
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(start) && error.ends_with(end), "{error}");
    };
    refuses(system, &half.clone().max_neighbors(1), "max_neighbors:", "a half list");
    refuses(system, &sorted.clone().max_neighbors(5000), "max_neighbors:", "5000");
    refuses(system.centers(&mask), &half, "centers:", "a half list");
    refuses(system.centers(&types), &sorted, "centers:", "Long");
    refuses(system.types(&types), &half, "type_cutoffs:", "none");
    refuses(system, &half.clone().min_cutoff(3.0), "min_cutoff:", "3");
    refuses(system, &sorted.clone().max_neighbors(1), "reverse:", "max_neighbors");
    refuses(system.centers(&mask), &sorted, "reverse:", "centers");
    refuses(system, &Options::new(f64::INFINITY), "cutoff:", "inf");
    refuses(system, &sorted.clone().tie_tolerance(0.1), "tie_tolerance:", "none");
    let nearest = sorted.clone().max_neighbors(1);
    refuses(system, &nearest.clone().tie_tolerance(-1.0), "tie_tolerance:", "-1");
    refuses(system, &nearest.clone().tie_tolerance(f64::NAN), "tie_tolerance:", "NaN");
    refuses(system, &sorted.clone().symmetrize(Symmetrize::Union), "symmetrize:", "none");
    refuses(
        system.centers(&mask),
        &nearest.symmetrize(Symmetrize::Union),
        "symmetrize:",
        "centers",
    );
    let [pairs, shifts] =
        [[2, 1], [2, 3]].map(|shape| Tensor::zeros(shape, (Kind::Int, variant.device)));
    refuses(system.exclusions(&types), &half, "exclusions:", "[2]");
    refuses(system.exclusions(&pairs.to_kind(Kind::Float)), &half, "exclusions:", "Float");
    refuses(system.exclusion_shifts(&shifts), &half, "exclusions:", "none");
    refuses(
        system.exclusions(&pairs).exclusion_shifts(&shifts),
        &half,
        "exclusion_shifts:",
        "[2, 3]",
    );
    refuses(system.radii(&types), &half, "radii:", "Long");
    refuses(system.groups(&mask), &half, "groups:", "Bool");
    refuses(system.active(&types), &half, "active:", "Long");
    refuses(system, &half.clone().sorted(true), "reverse:", "a half list");
    refuses(system, &half.full(true), "reverse:", "an unsorted list");
}

fn large_selection_cannot_discard_pairs_without_end() {
    let crowd = Tensor::zeros([1_000_000, 3], (Kind::Float, GPU));
    let options = Options::new(1.0).min_cutoff(0.5);
    let list = neighbor_pairs(&System::new(&crowd), &options.clone().capacity(10)).unwrap();
    assert_eq!(list.status().check(), Err(Limit::Pairs.into()));
    assert_eq!(neighbor_pairs(&System::new(&crowd), &options).unwrap_err(), Limit::Pairs.into());
    // The nearest need not look at the whole crowd.
    let nearest = Options::new(1.0).full(true).max_neighbors(2);
    let (pairs, ..) = neighbor_pairs(&System::new(&crowd), &nearest).unwrap().tensors().unwrap();
    assert_eq!((pairs.size(), pairs.get(1).max().int64_value(&[])), (vec![2, 2_000_000], 2));
    let many_images = Scene::new(&[[0.0; 3]; 1000], 5.0).cube(0.08);
    let error =
        many_images.search(Variant::on(GPU), |options| options.min_cutoff(5.0)).unwrap_err();
    assert_eq!(error, Limit::Pairs.into());
}

/// Counting and filling together examine more pairs than the limit allows one of them.
fn large_selection_just_within_the_limit_is_complete() {
    let line = Tensor::arange(85_000, (Kind::Float, GPU)).view([-1, 1])
        * Tensor::eye(3, (Kind::Float, GPU)).get(0);
    let ends = Options::new(1e6).min_cutoff(84_998.5);
    for options in [ends.clone(), ends.clone().capacity(1), ends.sorted(true)] {
        let distances = neighbor_pairs(&System::new(&line), &options).unwrap().tensors().unwrap().2;
        assert_eq!(values::<f64>(&distances), [84_999.0]);
    }
}
