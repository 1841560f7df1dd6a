//! Inputs with known answers.

use serde::Deserialize;
use tch::Kind;

use crate::harness::{Suite, Variant};
use crate::reference::Pair;
use crate::scene::{Cell, Scene, Slot, diagonal};

pub fn register(suite: &mut Suite) {
    suite.variants(stored_cases);
    suite.variants(stored_cases_as_one_batch);
    suite.variants(traps_of_other_libraries);
    suite.variants(huge_values_without_a_cell);
    suite.variants(no_atoms_give_no_slots);
}

#[derive(Deserialize)]
struct Case {
    name: String,
    positions: Vec<[f64; 3]>,
    cell: Option<Cell>,
    pbc: [bool; 3],
    cutoff: f64,
    expected: Answer,
}

#[derive(Deserialize)]
struct Answer {
    pair_count: usize,
    neighbour_counts: Vec<usize>,
    distance_sum: f64,
    checksum: String,
    float32_safe: bool,
}

fn cases(variant: Variant) -> Vec<Case> {
    let mut cases: Vec<Case> = serde_json::from_str(include_str!("../data/open.json")).unwrap();
    assert_eq!(cases.len(), 49);
    cases.retain(|case| case.expected.float32_safe || variant.kind == Kind::Double);
    cases
}

fn hash((i, j, shift): Pair) -> u64 {
    let words = [i as i64, j as i64].into_iter().chain(shift.map(i64::from));
    words.fold(0u64, |hash, word| {
        let hash = hash.wrapping_add(word as u64).wrapping_add(0x9E37_79B9_7F4A_7C15);
        let hash = (hash ^ hash >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let hash = (hash ^ hash >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        hash ^ hash >> 31
    })
}

impl Case {
    fn assert_answer(&self, slots: &[Slot], first_atom: usize, kind: Kind) {
        assert_eq!(slots.len(), self.expected.pair_count, "{}", self.name);
        let (mut counts, mut checksum) = (vec![0; self.positions.len()], 0u64);
        for &Slot { pair: (i, j, shift), .. } in slots {
            counts[i - first_atom] += 1;
            checksum = checksum.wrapping_add(hash((i - first_atom, j - first_atom, shift)));
        }
        assert_eq!(counts, self.expected.neighbour_counts, "{}", self.name);
        assert_eq!(Ok(checksum), u64::from_str_radix(&self.expected.checksum, 16), "{}", self.name);
        let sum: f64 = slots.iter().map(|slot| slot.distance).sum();
        let tolerance = if kind == Kind::Double { 1e-9 } else { 1e-4 };
        assert!(
            (sum - self.expected.distance_sum).abs() <= tolerance * sum,
            "{}: {sum}",
            self.name
        );
    }
}

fn stored_cases(variant: Variant) {
    for case in cases(variant) {
        let scene = Scene {
            cells: case.cell.into_iter().collect(),
            ..Scene::new(&case.positions, case.cutoff)
        };
        let scene = scene.pbc(case.pbc);
        let exact = scene.search(variant, |options| options.full(true)).unwrap();
        assert_eq!(exact.slots.len(), exact.count);
        case.assert_answer(&exact.sorted(), 0, variant.kind);
        let padded = scene
            .search(variant, |options| options.capacity(case.expected.pair_count / 2 + 3))
            .unwrap();
        padded.assert_sound(&scene, false);
        assert_eq!(2 * padded.count, case.expected.pair_count, "{}", case.name);
    }
}

fn stored_cases_as_one_batch(variant: Variant) {
    let cases: Vec<_> = cases(variant).into_iter().filter(|case| case.cutoff == 5.0).collect();
    assert!(cases.len() > 5);
    let mut scene = Scene::new(&[], 5.0).batch(&[]);
    for (system, case) in (0..).zip(&cases) {
        scene.positions.extend(&case.positions);
        scene.cells.push(case.cell.unwrap_or_default());
        scene.pbc.push(case.pbc);
        scene.batch.as_mut().unwrap().extend(case.positions.iter().map(|_| system));
    }
    let slots = scene.search(variant, |options| options.full(true)).unwrap().sorted();
    let (mut rest, mut first_atom) = (&slots[..], 0);
    for case in &cases {
        let end = first_atom + case.positions.len();
        let own = rest.split_off(..rest.partition_point(|slot| slot.pair.0 < end)).unwrap();
        case.assert_answer(own, first_atom, variant.kind);
        first_atom = end;
    }
}

fn full_list(scene: &Scene, variant: Variant) -> Vec<Slot> {
    let found = scene.search(variant, |options| options.full(true)).unwrap();
    found.assert_sound(scene, true);
    let padded = scene.search(variant, |options| options.full(true).capacity(found.count + 1));
    assert_eq!(padded.unwrap().sorted(), found.sorted());
    found.sorted()
}

fn traps_of_other_libraries(variant: Variant) {
    let own_images = full_list(&Scene::on_x(&[0.0], 3.5).cube(3.0), variant);
    assert_eq!(own_images.iter().map(|slot| slot.distance).collect::<Vec<_>>(), [3.0; 6]);

    let slab = Scene::new(&[[0.0; 3], [1.0, 0.0, 2.0]], 3.2).cell(diagonal([3.0, 3.0, 0.0]));
    assert_eq!(full_list(&slab.pbc([true, true, false]), variant).len(), 12);

    let unreduced = [[6.0, 0.0, 0.0], [30.0, 6.0, 0.0], [0.0, 0.0, 6.0]];
    for (scene, shift) in [
        (Scene::on_x(&[0.5, 71.5], 2.0).cube(10.0), [-7, 0, 0]),
        (Scene::new(&[[0.0; 3], [0.0, 5.0, 0.0]], 2.0).cell(unreduced), [5, -1, 0]),
        (Scene::on_x(&[1.0, 99_999.5], 2.0).cube(1e5), [-1, 0, 0]),
    ] {
        let pairs: Vec<_> = full_list(&scene, variant).iter().map(|slot| slot.pair).collect();
        assert_eq!(pairs, [(0, 1, shift), (1, 0, shift.map(|s| -s))]);
    }
}

fn huge_values_without_a_cell(variant: Variant) {
    let far = Scene::new(&[[1e30, 0.0, 0.0], [0.0; 3], [1e30, 1.0, 0.0], [-1e30, 0.0, 0.0]], 2.0);
    assert_eq!(far.search(variant, |options| options).unwrap().pairs(), [(0, 2, [0; 3])]);
    assert_eq!(full_list(&Scene::on_x(&[0.0, 1.0, 5e8, 3e9], 1e9), variant).len(), 6);
}

fn no_atoms_give_no_slots(variant: Variant) {
    let tensors = Scene::new(&[], 2.0).cube(3.0).tensors(variant);
    for options in [variant.options(2.0), variant.options(2.0).capacity(10)] {
        let list = tensors.search(&options).unwrap();
        let (pairs, deltas, distances) = list.tensors().unwrap();
        assert_eq!(
            [pairs.size(), deltas.size(), distances.size()],
            [vec![2, 0], vec![0, 3], vec![0]]
        );
        assert_eq!(list.count().unwrap().int64_value(&[]), 0);
    }
}
