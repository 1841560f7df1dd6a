//! Inputs as plain numbers, and outputs read back and held to the list's definition.

use fastrand::Rng;
use tch::{Device, Kind, Tensor};
use tch_neighbors::{NeighborPairs, Options, Outputs, Result, System, neighbor_pairs};

use crate::harness::Variant;
use crate::reference::{self, Pair};

pub type Cell = [[f64; 3]; 3];

pub fn diagonal([x, y, z]: [f64; 3]) -> Cell {
    [[x, 0.0, 0.0], [0.0, y, 0.0], [0.0, 0.0, z]]
}

/// `x` as a tensor of `kind` holds it.
pub fn round_to(kind: Kind, x: f64) -> f64 {
    if kind == Kind::Float { (x as f32).into() } else { x }
}

pub fn epsilon(kind: Kind) -> f64 {
    if kind == Kind::Float { f32::EPSILON.into() } else { f64::EPSILON }
}

/// `cells` and `pbc` each hold nothing, one entry for all systems, or several.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    pub positions: Vec<[f64; 3]>,
    pub cells: Vec<Cell>,
    pub pbc: Vec<[bool; 3]>,
    pub batch: Option<Vec<i64>>,
    pub cutoff: f64,
}

impl Scene {
    pub fn new(positions: &[[f64; 3]], cutoff: f64) -> Self {
        Self { positions: positions.into(), cutoff, ..Self::default() }
    }

    pub fn on_x(xs: &[f64], cutoff: f64) -> Self {
        Self::new(&xs.iter().map(|&x| [x, 0.0, 0.0]).collect::<Vec<_>>(), cutoff)
    }

    /// Uniform at density 0.1 in a periodic cube, with cutoff 5.
    pub fn liquid(atoms: usize, seed: u64) -> Self {
        let (mut rng, side) = (Rng::with_seed(seed), (atoms as f64 * 10.0).cbrt());
        let positions: Vec<_> = (0..atoms).map(|_| [(); 3].map(|()| rng.f64() * side)).collect();
        Self::new(&positions, 5.0).cube(side)
    }

    pub fn cell(self, cell: Cell) -> Self {
        Self { cells: vec![cell], ..self }
    }

    pub fn cube(self, side: f64) -> Self {
        self.cell(diagonal([side; 3]))
    }

    pub fn pbc(self, pbc: [bool; 3]) -> Self {
        Self { pbc: vec![pbc], ..self }
    }

    pub fn batch(self, batch: &[i64]) -> Self {
        Self { batch: Some(batch.into()), ..self }
    }

    pub fn system_of(&self, atom: usize) -> i64 {
        self.batch.as_ref().map_or(0, |batch| batch[atom])
    }

    pub fn lattice_of(&self, atom: usize) -> (Cell, [bool; 3]) {
        let row = |rows: usize| if rows > 1 { self.system_of(atom) as usize } else { 0 };
        let cell = self.cells.get(row(self.cells.len())).copied();
        let pbc = self.pbc.get(row(self.pbc.len())).copied();
        (cell.unwrap_or_default(), pbc.unwrap_or([cell.is_some(); 3]))
    }

    /// The numbers that the search sees once they are tensors of `kind`.
    pub fn rounded(&self, kind: Kind) -> Self {
        let round = |row: [f64; 3]| row.map(|x| round_to(kind, x));
        Self {
            positions: self.positions.iter().copied().map(round).collect(),
            cells: self.cells.iter().map(|cell| cell.map(round)).collect(),
            ..self.clone()
        }
    }

    pub fn tensors(&self, Variant { device, kind, .. }: Variant) -> Tensors {
        let table = |flat: Tensor, rows: usize, shape: &[i64]| {
            let leading = if rows > 1 { vec![rows as i64] } else { vec![] };
            (rows > 0).then(|| flat.view(&[&leading, shape].concat()[..]).to(device))
        };
        let floats = |values: &[f64]| Tensor::from_slice(values).to_kind(kind);
        let atoms = self.positions.len() as i64;
        Tensors {
            positions: floats(self.positions.as_flattened()).view([atoms, 3]).to(device),
            cell: table(
                floats(self.cells.as_flattened().as_flattened()),
                self.cells.len(),
                &[3, 3],
            ),
            pbc: table(Tensor::from_slice(self.pbc.as_flattened()), self.pbc.len(), &[3]),
            batch: self.batch.as_ref().map(|batch| Tensor::from_slice(batch).to(device)),
        }
    }

    /// With shifts, which tell images apart.
    pub fn search(&self, variant: Variant, change: impl Fn(Options) -> Options) -> Result<Found> {
        let options = change(variant.options(self.cutoff).shifts(true));
        Ok(Found::read(self.tensors(variant).search(&options)?.outputs()?))
    }
}

pub struct Tensors {
    pub positions: Tensor,
    pub cell: Option<Tensor>,
    pub pbc: Option<Tensor>,
    pub batch: Option<Tensor>,
}

impl Tensors {
    pub fn system(&self) -> System<'_> {
        let system = System::new(&self.positions);
        let system = self.cell.iter().fold(system, System::cell);
        let system = self.pbc.iter().fold(system, System::pbc);
        self.batch.iter().fold(system, System::batch)
    }

    pub fn search(&self, options: &Options) -> Result<NeighborPairs> {
        neighbor_pairs(&self.system(), options)
    }

    pub fn with_host_lattice(self) -> Self {
        let to_host = |tensor: Option<Tensor>| tensor.map(|tensor| tensor.to(Device::Cpu));
        Self { cell: to_host(self.cell), pbc: to_host(self.pbc), ..self }
    }
}

pub fn values<T: tch::kind::Element + Copy>(tensor: &Tensor) -> Vec<T> {
    Vec::try_from(tensor.detach().to(Device::Cpu).to_kind(T::KIND).reshape([-1])).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub pair: Pair,
    pub delta: [f64; 3],
    pub distance: f64,
}

impl Slot {
    pub fn padding(atom: usize, cutoff: f64, kind: Kind) -> Self {
        let cutoff = round_to(kind, cutoff.min(1e15));
        Self { pair: (atom, atom, [0; 3]), delta: [cutoff, 0.0, 0.0], distance: cutoff }
    }
}

#[derive(Debug)]
pub struct Found {
    pub slots: Vec<Slot>,
    pub count: usize,
    kind: Kind,
}

impl Found {
    pub fn read(outputs: &Outputs) -> Self {
        let (indices, deltas) = (values::<i64>(&outputs.pairs), values::<f64>(&outputs.deltas));
        let distances = values::<f64>(&outputs.distances);
        let shifts = outputs.shifts.as_ref().map_or(vec![0; deltas.len()], values::<i32>);
        let slot = |(at, &distance): (usize, &f64)| Slot {
            pair: (
                indices[at] as usize,
                indices[distances.len() + at] as usize,
                [0, 1, 2].map(|k| shifts[3 * at + k]),
            ),
            delta: [0, 1, 2].map(|k| deltas[3 * at + k]),
            distance,
        };
        Self {
            slots: distances.iter().enumerate().map(slot).collect(),
            count: outputs.count().unwrap().int64_value(&[]) as usize,
            kind: outputs.distances.kind(),
        }
    }

    /// Without the padding, in `(i, j, S)` order.
    pub fn sorted(&self) -> Vec<Slot> {
        let mut slots = self.slots[..self.count].to_vec();
        slots.sort_by_key(|slot| slot.pair);
        slots
    }

    pub fn pairs(&self) -> Vec<Pair> {
        self.sorted().iter().map(|slot| slot.pair).collect()
    }

    /// The pairs are these, in this order. A failure names the first that differs.
    #[track_caller]
    pub fn assert_is(&self, expected: &[Slot], case: impl std::fmt::Debug) {
        let found = &self.slots[..self.count];
        if let Some(at) =
            (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at))
        {
            let (pairs, slots) = ([found.len(), expected.len()], [found.get(at), expected.get(at)]);
            let case: String = format!("{case:?}").chars().take(3000).collect();
            panic!("found and expected {pairs:?} pairs, and at {at} {slots:?}, for {case}");
        }
    }

    /// The documented rounding bound.
    fn bound(&self, scene: &Scene) -> f64 {
        let finite_max = |values: &[f64]| {
            values.iter().filter(|x| x.is_finite()).fold(0.0f64, |max, x| max.max(x.abs()))
        };
        let shifted = |atom: usize| scene.lattice_of(atom).1.contains(&true);
        let atoms = (0..scene.positions.len()).filter(|&atom| shifted(atom));
        let size = atoms.map(|atom| finite_max(&scene.positions[atom])).fold(0.0, f64::max);
        4.0 * epsilon(self.kind) * scene.cutoff + 256.0 * f64::EPSILON * size
    }

    /// Every slot is a true pair or proper padding, and no pair comes twice.
    pub fn assert_sound(&self, scene: &Scene, full: bool) {
        let (scene, sorted) = (scene.rounded(self.kind), self.sorted());
        let bound = self.bound(&scene);
        assert!(sorted.is_sorted_by(|a, b| a.pair < b.pair), "a pair came twice in {scene:?}");
        for slot in &sorted {
            let (i, j, shift) = slot.pair;
            let delta = reference::delta(&scene, slot.pair);
            let is_right = (0..3).all(|k| (slot.delta[k] - delta[k]).abs() <= bound)
                && (slot.distance - reference::dot(delta, delta).sqrt()).abs() <= bound
                && slot.distance < scene.cutoff
                && scene.system_of(i) == scene.system_of(j)
                && (0..3).all(|a| shift[a] == 0 || scene.lattice_of(i).1[a])
                && (full || reference::is_in_half_list(slot.pair));
            assert!(is_right, "{slot:?} should have the delta {delta:?} in {scene:?}");
        }
        for slot in &self.slots[self.count..] {
            let atom = slot.pair.0.min(scene.positions.len() - 1);
            assert_eq!(*slot, Slot::padding(atom, scene.cutoff, self.kind));
        }
    }

    /// Returns false if the reference would take too long to say.
    pub fn is_shown_complete(&self, scene: &Scene, full: bool, effort: f64) -> bool {
        let scene = scene.rounded(self.kind);
        let radius = scene.cutoff - self.bound(&scene);
        let Some(expected) = reference::within(&scene, radius, effort) else { return false };
        let pairs = self.pairs();
        for pair in expected.keys().filter(|&&pair| full || reference::is_in_half_list(pair)) {
            assert!(pairs.binary_search(pair).is_ok(), "{pair:?} is missing from {scene:?}");
        }
        true
    }

    pub fn assert_right(&self, scene: &Scene, full: bool) {
        self.assert_sound(scene, full);
        assert!(self.is_shown_complete(scene, full, 1e8));
    }

    /// What a failed search leaves.
    pub fn assert_poisoned(&self, atoms: usize) {
        assert_eq!(self.count, self.slots.len());
        for Slot { pair: (i, j, _), delta, distance } in &self.slots {
            assert!(
                *i < atoms && *j < atoms && distance.is_nan() && delta.iter().all(|x| x.is_nan())
            );
        }
    }
}
