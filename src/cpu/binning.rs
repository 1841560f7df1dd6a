//! Sorts atoms by bin, and finds every fault of the input on the way.

use std::ops::Range;
use std::sync::Mutex;

use super::memory::{collected, filled};
use super::threads::parallel_tasks;
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::{Bin, Grid, Place, Real, Shift, Vec3};
use crate::request::{Request, host_rows};

/// Atoms per task when locating them.
const CHUNK: usize = 4096;

#[derive(Clone, Copy, Default)]
pub(super) struct Atom<T> {
    pub position: Vec3<T>,
    pub index: u32,
    pub wrap: Shift,
}

/// The atoms of one bin of one system.
#[derive(Clone)]
pub(super) struct Bucket {
    pub system: i64,
    pub bin: Bin,
    pub atoms: Range<u32>,
}

impl Bucket {
    pub fn range(&self) -> Range<usize> {
        self.atoms.start as usize..self.atoms.end as usize
    }
}

pub(super) struct Binned<T> {
    pub atoms: Vec<Atom<T>>,
    /// In the order of `atoms`.
    pub buckets: Vec<Bucket>,
    /// Slot `s` has the buckets `table[s]..table[s + 1]`.
    table: Vec<u32>,
    grids: Grids,
}

struct Grids {
    /// One for all systems, or one for each. A faulty one counts only if it has atoms.
    grids: Vec<Result<Grid, FaultKind>>,
    batched: bool,
    table_size: usize,
}

impl Grids {
    fn new(request: &Request, bin_width: f64) -> Result<Self> {
        let lattices = request.lattices();
        let mut grids = filled(Err(FaultKind::InvalidCell), request.systems().unwrap_or(1))?;
        for (system, grid) in grids.iter_mut().enumerate() {
            *grid = Grid::new(lattices.cell(system), lattices.pbc(system), bin_width);
        }
        let table_size = request.atoms.div_ceil(2).next_power_of_two().max(64);
        Ok(Self { grids, batched: request.inputs.batch.is_some(), table_size })
    }

    fn of(&self, system: i64) -> Result<&Grid, Fault> {
        let row = if self.grids.len() == 1 { 0 } else { system as usize };
        self.grids[row].as_ref().map_err(|kind| kind.at(row))
    }

    fn slot(&self, grid: &Grid, system: i64, bin: Bin) -> usize {
        grid.table_slot(bin, self.batched.then_some(system), self.table_size)
    }

    fn locate(&self, atom: usize, system: i64, position: Vec3) -> Result<Located, Fault> {
        let grid = self.of(system)?;
        if !position.is_finite() {
            return Err(FaultKind::NonFinitePosition.at(atom));
        }
        let place = grid.locate(position).ok_or(FaultKind::AtomTooFar.at(atom))?;
        Ok(Located { place, slot: self.slot(grid, system, place.bin) as u32 })
    }
}

#[derive(Clone, Copy, Default)]
struct Located {
    place: Place,
    slot: u32,
}

impl<T: Real> Binned<T> {
    /// The request's positions, whose type `T` must be, and its batch.
    fn read(request: &Request) -> (&[Vec3<T>], Option<&[i64]>) {
        assert_eq!(T::KIND, request.kind);
        // SAFETY: a request's tensors are contiguous, of these types, with a row for each atom.
        unsafe {
            let batch =
                request.inputs.batch.as_ref().map(|batch| host_rows::<i64>(batch, request.atoms));
            (host_rows::<Vec3<T>>(&request.inputs.positions, request.atoms), batch)
        }
    }

    pub fn new(request: &Request, bin_width: f64) -> Result<Result<Self, Fault>> {
        let (positions, batch) = Self::read(request);
        if let Some(atom) = batch.and_then(|batch| first_bad_index(batch, request.systems())) {
            return Ok(Err(FaultKind::InvalidBatch.at(atom)));
        }
        let system_of = |atom: usize| batch.map_or(0, |batch| batch[atom]);
        let grids = Grids::new(request, bin_width)?;
        let locate = |atom| grids.locate(atom, system_of(atom), positions[atom].map(T::into));
        match locate_all(positions.len(), locate)? {
            Ok(located) => Self::sort(grids, positions, &located, system_of).map(Ok),
            Err(fault) => Ok(Err(fault)),
        }
    }

    /// A counting sort by slot; the few slots that several bins share are then sorted by bin.
    fn sort(
        grids: Grids,
        positions: &[Vec3<T>],
        located: &[Located],
        system_of: impl Fn(usize) -> i64,
    ) -> Result<Self> {
        let mut table = filled(0u32, grids.table_size + 1)?;
        for atom in located {
            table[atom.slot as usize + 1] += 1;
        }
        for slot in 0..grids.table_size {
            table[slot + 1] += table[slot];
        }
        let mut atoms = filled(Atom::default(), positions.len())?;
        for (index, (&position, atom)) in (0..).zip(positions.iter().zip(located)) {
            let next = &mut table[atom.slot as usize];
            atoms[*next as usize] = Atom { position, index, wrap: atom.place.wrap };
            *next += 1;
        }

        let key = |atom: &Atom<T>| {
            (system_of(atom.index as usize), located[atom.index as usize].place.bin)
        };
        let (mut buckets, mut first) = (Vec::new(), 0);
        for entry in &mut table[..grids.table_size] {
            let members = &mut atoms[first as usize..*entry as usize];
            *entry = buckets.len() as u32;
            let home = members.first().map(key);
            let shared = members.iter().any(|atom| Some(key(atom)) != home);
            if shared {
                members.sort_unstable_by_key(|atom| (key(atom), atom.index));
            }
            for run in members.chunk_by(|a, b| !shared || key(a) == key(b)) {
                let ((system, bin), end) = (key(&run[0]), first + run.len() as u32);
                buckets.try_reserve(1)?;
                buckets.push(Bucket { system, bin, atoms: first..end });
                first = end;
            }
        }
        table[grids.table_size] = buckets.len() as u32;
        Ok(Self { atoms, buckets, table, grids })
    }

    /// The same bins with the request's positions and cells, if they still serve. The request has
    /// the shape of the one they were made for.
    pub fn refreshed(mut self, request: &Request, bin_width: f64) -> Option<Self> {
        let (positions, batch) = Self::read(request);
        for (grid, fresh) in
            self.grids.grids.iter_mut().zip(Grids::new(request, bin_width).ok()?.grids)
        {
            let pair = grid.as_ref().ok().zip(fresh.ok());
            let refitted = pair
                .and_then(|(kept, fresh)| kept.refit(&fresh, request.options.cutoff, bin_width));
            *grid = refitted.ok_or(FaultKind::InvalidCell);
        }
        for bucket in &self.buckets {
            let grid = self.grids.of(bucket.system).ok()?;
            for atom in &mut self.atoms[bucket.range()] {
                if batch.is_some_and(|batch| batch[atom.index as usize] != bucket.system) {
                    return None;
                }
                atom.position = positions[atom.index as usize];
                atom.wrap = grid.follow(bucket.bin, atom.position.map(T::into))?;
            }
        }
        Some(self)
    }

    /// `None` for a faulty cell, which has no atoms.
    pub fn grids(&self) -> impl ExactSizeIterator<Item = Option<&Grid>> {
        self.grids.grids.iter().map(|grid| grid.as_ref().ok())
    }

    pub fn grid(&self, bucket: &Bucket) -> &Grid {
        self.grids.of(bucket.system).expect("a faulty cell has no buckets")
    }

    pub fn atoms_in(&self, grid: &Grid, system: i64, bin: Bin) -> &[Atom<T>] {
        let slot = self.grids.slot(grid, system, bin);
        let buckets = &self.buckets[self.table[slot] as usize..self.table[slot + 1] as usize];
        match buckets.binary_search_by_key(&(system, bin), |bucket| (bucket.system, bucket.bin)) {
            Ok(at) => &self.atoms[buckets[at].range()],
            Err(_) => &[],
        }
    }
}

fn first_bad_index(batch: &[i64], systems: Option<usize>) -> Option<usize> {
    (0..batch.len()).find(|&atom| {
        batch[atom] < if atom == 0 { 0 } else { batch[atom - 1] }
            || systems.is_some_and(|systems| batch[atom] >= systems as i64)
    })
}

fn locate_all(
    atoms: usize,
    locate: impl Fn(usize) -> Result<Located, Fault> + Sync,
) -> Result<Result<Vec<Located>, Fault>> {
    let mut located = filled(Located::default(), atoms)?;
    let chunks = collected(located.chunks_mut(CHUNK).map(|chunk| Mutex::new((chunk, None))))?;
    let locate_chunk = |_: &mut (), task: usize| {
        let (chunk, gravest) = &mut *chunks[task].lock().expect("each chunk has one task");
        let outcomes = (task * CHUNK..).zip(chunk.iter_mut());
        *gravest = outcomes.filter_map(|(atom, out)| locate(atom).map(|at| *out = at).err()).min();
        Ok(())
    };
    parallel_tasks(chunks.len(), || (), locate_chunk)?;
    let fault = chunks.into_iter().filter_map(|chunk| chunk.into_inner().ok()?.1).min();
    Ok(fault.map_or(Ok(located), Err))
}
