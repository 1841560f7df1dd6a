//! A random choice of every option, and the list that it should give.

use std::collections::HashSet;

use fastrand::Rng;
use tch::{Device, Tensor};
use tch_neighbors::{Options, Symmetrize, System};

use crate::harness::Variant;
use crate::reference::{Cap, Pair, around, is_in_half_list, mirror};
use crate::scene::{Scene, Slot, Tensors, round_to};

#[derive(Debug)]
pub struct Choice {
    pub full: bool,
    min_cutoff: f64,
    self_pairs: bool,
    cap: Cap,
    types: Option<(Vec<i64>, [[f64; 3]; 3])>,
    centers: Option<Vec<bool>>,
    /// And whether their shifts are given.
    exclusions: Option<(Vec<Pair>, bool)>,
    groups: Option<Vec<i64>>,
    active: Option<Vec<bool>>,
    radii: Option<Vec<f64>>,
}

type Setter = for<'a> fn(System<'a>, &'a Tensor) -> System<'a>;

pub struct ChoiceTensors(Vec<(Setter, Tensor)>);

impl ChoiceTensors {
    pub fn system<'a>(&'a self, tensors: &'a Tensors) -> System<'a> {
        self.0.iter().fold(tensors.system(), |system, (set, tensor)| set(system, tensor))
    }
}

/// For about one choice in three, a value for each atom.
fn per_atom<V>(rng: &mut Rng, scene: &Scene, value: impl Fn(&mut Rng) -> V) -> Option<Vec<V>> {
    (rng.u8(..3) == 0).then(|| scene.positions.iter().map(|_| value(rng)).collect())
}

/// Some pairs that are listed and some that are not, repeated and in any order. One atom has many.
fn random_exclusions(rng: &mut Rng, scene: &Scene) -> Vec<Pair> {
    let (atoms, mut pairs) = (scene.positions.len(), Vec::new());
    for round in 0..atoms.min(60) {
        let atom = rng.usize(..atoms);
        let row = around(scene, atom, scene.cutoff, &mut 1e6).unwrap_or_default();
        let count = if round == 0 { 40 } else { 2 };
        pairs.extend((0..count).filter_map(|_| rng.choice(&row)).map(|&(pair, _)| pair));
        // Packed into 21-bit digits, the second would be the shift (0, 0, 0).
        pairs.push((atom, rng.usize(..atoms), rng.choice([[0; 3], [0, -1, 1 << 21]]).unwrap()));
    }
    rng.shuffle(&mut pairs);
    pairs.into_iter().map(|pair| if rng.bool() { pair } else { mirror(pair) }).collect()
}

impl Choice {
    pub fn random(rng: &mut Rng, scene: &Scene, full: bool) -> Self {
        let halves = [0.5, 0.4 * rng.f64(), 0.5 * rng.f64()].map(|half| half * scene.cutoff);
        let mut table = halves.map(|a| halves.map(|b| a + b));
        table[0][2] *= if full && rng.bool() { 0.5 } else { 1.0 };
        let most = (full && rng.bool()).then(|| rng.choice([0, 1, 3, 12, 40]).unwrap());
        let ties =
            most.and(rng.choice([None, None, Some(0.0), Some(0.05 * scene.cutoff)]).unwrap());
        Self {
            full,
            min_cutoff: if rng.bool() { 0.0 } else { 0.6 * rng.f64() * scene.cutoff },
            self_pairs: rng.bool(),
            cap: Cap { most, ties, symmetrize: None },
            types: per_atom(rng, scene, |rng| rng.i64(0..3)).map(|types| (types, table)),
            centers: per_atom(rng, scene, Rng::bool).filter(|_| full),
            exclusions: (rng.u8(..3) == 0).then(|| (random_exclusions(rng, scene), rng.bool())),
            groups: per_atom(rng, scene, |rng| {
                rng.choice([-1, -1, 0, 1, 1 << 32, i64::MAX]).unwrap()
            }),
            active: per_atom(rng, scene, |rng| rng.u8(..4) > 0),
            radii: per_atom(rng, scene, |rng| 0.7 * rng.f64() * scene.cutoff),
        }
    }

    /// Sometimes made symmetric too, where the other options allow that.
    pub fn maybe_symmetric(mut self, rng: &mut Rng) -> Self {
        let how = rng.choice([None, Some(Symmetrize::Union), Some(Symmetrize::Mutual)]).unwrap();
        self.cap.symmetrize = how.filter(|_| self.cap.most.is_some() && self.centers.is_none());
        self
    }

    /// Whether an overflow is sure to name the exact number of pairs, on every device.
    pub fn counts_exactly(&self) -> bool {
        self.cap.symmetrize.is_none() || self.cap.ties.is_none()
    }

    pub fn options(&self, variant: Variant, cutoff: f64) -> Options {
        let options = variant.options(cutoff).shifts(true).full(self.full);
        self.cap.onto(options.min_cutoff(self.min_cutoff).self_pairs(self.self_pairs))
    }

    pub fn tensors(&self, device: Device, table_device: Device) -> ChoiceTensors {
        let mut set: Vec<(Setter, Tensor)> = Vec::new();
        if let Some((types, table)) = &self.types {
            set.push((|s, t| s.types(t), Tensor::from_slice(types).to(device)));
            set.push((|s, t| s.type_cutoffs(t), Tensor::from_slice2(table).to(table_device)));
        }
        if let Some((pairs, has_shifts)) = &self.exclusions {
            let ends: Vec<_> = pairs.iter().map(|&(i, j, _)| [i as i64, j as i64]).collect();
            set.push((|s, t| s.exclusions(t), Tensor::from_slice2(&ends).tr().to(table_device)));
            let shifts: Vec<_> = pairs.iter().map(|pair| pair.2).collect();
            if *has_shifts {
                set.push((
                    |s, t| s.exclusion_shifts(t),
                    Tensor::from_slice2(&shifts).to(table_device),
                ));
            }
        }
        let mut add = |setter: Setter, values: Option<Tensor>| {
            set.extend(values.map(|values| (setter, values.to(device))));
        };
        add(|s, t| s.centers(t), self.centers.as_deref().map(Tensor::from_slice));
        add(|s, t| s.groups(t), self.groups.as_deref().map(Tensor::from_slice));
        add(|s, t| s.active(t), self.active.as_deref().map(Tensor::from_slice));
        add(|s, t| s.radii(t), self.radii.as_deref().map(Tensor::from_slice));
        ChoiceTensors(set)
    }

    /// Selects from the full list, which is first held to the brute-force reference.
    pub fn expected(&self, scene: &Scene, variant: Variant) -> Vec<Slot> {
        let plain = scene.search(variant, |options| options.full(true)).unwrap();
        plain.assert_right(scene, true);
        let round = |x| round_to(variant.kind, x);
        let (excluded, has_shifts) = self.exclusions.clone().unwrap_or_default();
        let key = |pair: Pair| if has_shifts { pair } else { (pair.0, pair.1, [0; 3]) };
        let excluded: HashSet<_> =
            excluded.into_iter().flat_map(|p| [p, mirror(p)].map(key)).collect();
        let mut slots = plain.sorted();
        slots.retain(|&Slot { pair: pair @ (i, j, _), distance, .. }| {
            let within = |(types, table): &(Vec<i64>, [[f64; 3]; 3])| {
                distance < round(table[types[i] as usize][types[j] as usize])
            };
            distance >= round(self.min_cutoff)
                && self.types.as_ref().is_none_or(within)
                && self.radii.as_ref().is_none_or(|radii| distance < round(radii[i] + radii[j]))
                && self.groups.as_ref().is_none_or(|groups| groups[i] < 0 || groups[i] != groups[j])
                && !excluded.contains(&key(pair))
                && (self.full || is_in_half_list(pair))
        });
        let selves = (0..scene.positions.len()).filter(|_| self.self_pairs);
        slots.extend(selves.map(|atom| Slot {
            pair: (atom, atom, [0; 3]),
            delta: [0.0; 3],
            distance: 0.0,
        }));
        slots.retain(|&Slot { pair: (i, j, _), .. }| {
            self.centers.as_ref().is_none_or(|mask| mask[i])
                && self.active.as_ref().is_none_or(|mask| mask[i] && mask[j])
        });
        self.cap.applied(slots)
    }
}
