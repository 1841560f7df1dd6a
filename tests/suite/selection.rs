//! Selection inside the search, against selecting from the plain list afterwards.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Error, Limit, Options, System, neighbor_pairs};

use crate::harness::{GPU, Suite, Variant, scaled};
use crate::properties::random_scene;
use crate::reference::is_in_half_list;
use crate::scene::{Found, Scene, Slot, Tensors, round_to, values};

pub fn register(suite: &mut Suite) {
    suite.variants(every_combination_matches_the_reference);
    suite.variants(min_cutoff_is_inclusive_and_spares_self_pairs);
    suite.dtypes(ties_go_to_the_lower_atom_and_shift);
    suite.dtypes(domains_with_ghosts_join_into_the_whole_list);
    suite.variants(bad_types_are_faults);
    suite.devices(senseless_combinations_are_refused_by_name);
    suite.gpu(large_selection_cannot_discard_pairs_without_end);
    suite.gpu(large_selection_just_within_the_limit_is_complete);
}

/// A random choice of every option.
#[derive(Debug)]
pub struct Choice {
    pub full: bool,
    min_cutoff: f64,
    self_pairs: bool,
    max_neighbors: Option<usize>,
    types: Option<(Vec<i64>, [[f64; 3]; 3])>,
    centers: Option<Vec<bool>>,
}

pub struct ChoiceTensors {
    types: Option<(Tensor, Tensor)>,
    centers: Option<Tensor>,
}

impl ChoiceTensors {
    pub fn system<'a>(&'a self, tensors: &'a Tensors) -> System<'a> {
        let system = self.centers.iter().fold(tensors.system(), System::centers);
        self.types
            .iter()
            .fold(system, |system, (types, table)| system.types(types).type_cutoffs(table))
    }
}

impl Choice {
    pub fn random(rng: &mut Rng, scene: &Scene, full: bool) -> Self {
        let atoms = scene.positions.len();
        let radii = [0.5, 0.4 * rng.f64(), 0.5 * rng.f64()].map(|radius| radius * scene.cutoff);
        let table = radii.map(|a| radii.map(|b| a + b));
        Self {
            full,
            min_cutoff: if rng.bool() { 0.0 } else { 0.6 * rng.f64() * scene.cutoff },
            self_pairs: rng.bool(),
            max_neighbors: (full && rng.bool()).then(|| rng.choice([0, 1, 3, 12, 40]).unwrap()),
            types: (rng.u8(..3) == 0).then(|| ((0..atoms).map(|_| rng.i64(0..3)).collect(), table)),
            centers: (full && rng.u8(..3) == 0).then(|| (0..atoms).map(|_| rng.bool()).collect()),
        }
    }

    pub fn options(&self, variant: Variant, cutoff: f64) -> Options {
        let options = variant.options(cutoff).shifts(true).full(self.full);
        let options = options.min_cutoff(self.min_cutoff).self_pairs(self.self_pairs);
        self.max_neighbors.into_iter().fold(options, Options::max_neighbors)
    }

    pub fn tensors(&self, device: Device, table_device: Device) -> ChoiceTensors {
        ChoiceTensors {
            types: self.types.as_ref().map(|(types, table)| {
                (Tensor::from_slice(types).to(device), Tensor::from_slice2(table).to(table_device))
            }),
            centers: self.centers.as_ref().map(|mask| Tensor::from_slice(mask).to(device)),
        }
    }

    /// Selects from the full list, which is first held to the brute-force reference.
    pub fn expected(&self, scene: &Scene, variant: Variant) -> Vec<Slot> {
        let plain = scene.search(variant, |options| options.full(true)).unwrap();
        plain.assert_right(scene, true);
        let round = |x| round_to(variant.kind, x);
        let mut slots = plain.sorted();
        slots.retain(|&Slot { pair, distance, .. }| {
            let within = |(types, table): &(Vec<i64>, [[f64; 3]; 3])| {
                distance < round(table[types[pair.0] as usize][types[pair.1] as usize])
            };
            distance >= round(self.min_cutoff)
                && self.types.as_ref().is_none_or(within)
                && (self.full || is_in_half_list(pair))
        });
        let selves = (0..scene.positions.len()).filter(|_| self.self_pairs);
        slots.extend(selves.map(|atom| Slot {
            pair: (atom, atom, [0; 3]),
            delta: [0.0; 3],
            distance: 0.0,
        }));
        slots.retain(|slot| self.centers.as_ref().is_none_or(|mask| mask[slot.pair.0]));

        slots.sort_by_key(|slot| (slot.pair.0, slot.distance.to_bits(), slot.pair));
        let rows = slots.chunk_by(|a, b| a.pair.0 == b.pair.0);
        let most = self.max_neighbors.unwrap_or(usize::MAX);
        let mut slots: Vec<_> = rows.flat_map(|row| row.iter().take(most).copied()).collect();
        slots.sort_by_key(|slot| slot.pair);
        slots
    }
}

fn found(system: System, options: &Options) -> Found {
    Found::read(neighbor_pairs(&system, options).unwrap().outputs().unwrap())
}

fn every_combination_matches_the_reference(variant: Variant) {
    let mut rng = Rng::with_seed(11);
    for _ in 0..scaled(200, 12) {
        let (scene, full, sorted) = (random_scene(&mut rng, 150), rng.bool(), rng.bool());
        let choice = Choice::random(&mut rng, &scene, full);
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
        if let Some(capacity) = expected.len().checked_sub(1) {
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
    refuses(system, &half.clone().sorted(true), "reverse:", "a half list");
    refuses(system, &half.full(true), "reverse:", "an unsorted list");
}

fn large_selection_cannot_discard_pairs_without_end() {
    let crowd = Tensor::zeros([1_000_000, 3], (Kind::Float, GPU));
    for options in
        [Options::new(1.0).min_cutoff(0.5), Options::new(1.0).full(true).max_neighbors(2)]
    {
        let list = neighbor_pairs(&System::new(&crowd), &options.clone().capacity(10)).unwrap();
        assert_eq!(list.status().check(), Err(Limit::Pairs.into()));
        assert_eq!(
            neighbor_pairs(&System::new(&crowd), &options).unwrap_err(),
            Limit::Pairs.into()
        );
    }
    let many_images = Scene::new(&[[0.0; 3]; 1000], 5.0).cube(0.08);
    let error =
        many_images.search(Variant::on(GPU), |options| options.min_cutoff(5.0)).unwrap_err();
    assert_eq!(error, Limit::Pairs.into());
}

/// Counting and filling together examine more pairs than the limit allows one of them.
fn large_selection_just_within_the_limit_is_complete() {
    let line = Tensor::arange(85_000, (Kind::Float, GPU)).view([-1, 1])
        * Tensor::eye(3, (Kind::Float, GPU)).get(0);
    let nearest = Options::new(1e6).full(true).max_neighbors(1);
    for options in [nearest.clone(), nearest.capacity(85_000)] {
        let distances = neighbor_pairs(&System::new(&line), &options).unwrap().tensors().unwrap().2;
        assert_eq!(values::<f64>(&distances), [1.0; 85_000]);
    }
}
