//! The candidates that a list with a skin keeps, and whether they still serve.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tch::{Device, Kind, Tensor};

use super::candidates::{Candidates, Mover, SHIFTED};
use super::selection::PerAtom;
use crate::base::{Error, Limit, Report, Result};
use crate::cpu::memory::collected;
use crate::cpu::parallel::tabulate;
use crate::cpu::search::{search, search_at_most};
use crate::geometry::{PeriodicRows, Real, Strain, Vec3};
use crate::layout::Outputs;
use crate::request::{Request, WATCHED, Wider, host_rows, most_candidates, watched};

/// What the wider search found, and from what.
#[derive(Debug)]
struct Build {
    wider: Wider,
    /// `j`, with the bit [`SHIFTED`].
    entries: Vec<u32>,
    shifts: Tensor,
    offsets: Tensor,
    positions: Vec<Vec3>,
    lattices: Vec<PeriodicRows>,
    watched: [Vec<u8>; WATCHED],
}

#[derive(Debug, Default)]
pub(crate) struct Skin {
    build: Option<Build>,
    /// The limit that the candidates of a shape have passed.
    too_many: Option<(Wider, usize)>,
    pub rebuilds: usize,
}

impl Skin {
    /// Searches afresh whenever the candidates cannot be had, and so has that search's faults.
    pub fn search(&mut self, request: &Request, wider: Wider) -> Result<(Outputs, Report)> {
        let found = match request.kind {
            Kind::Double => self.sift::<f64>(request, wider),
            _ => self.sift::<f32>(request, wider),
        };
        found?.map_or_else(|| search(request), Ok)
    }

    fn sift<T: Real>(
        &mut self,
        request: &Request,
        wider: Wider,
    ) -> Result<Option<(Outputs, Report)>> {
        let lattices = request.lattices();
        let lattices = tabulate(request.systems().unwrap_or(1), |system| {
            PeriodicRows::new(lattices.cell(system), lattices.pbc(system))
        })?;
        self.build.take_if(|build| build.wider != wider);
        if let Some(build) = &self.build
            && let Some(movers) = build.follow::<T>(request, &lattices)?
        {
            return build.candidates(request, &movers, &lattices).sift();
        }
        (self.build, self.rebuilds) = (None, self.rebuilds + 1);
        let most = most_candidates(request.size.unwrap_or(0));
        if self.too_many.as_ref().is_some_and(|(of, limit)| *of == wider && most < 2 * limit) {
            return Ok(None);
        }
        let list = match search_at_most(&wider.request(request, None)?, most) {
            Ok((list, _)) => list,
            Err(Error::OutOfMemory { .. } | Error::LimitExceeded { limit: Limit::Pairs }) => {
                self.too_many = Some((wider, most));
                return Ok(None);
            }
            Err(_) => return Ok(None),
        };
        let build = self.build.insert(Build::new::<T>(request, wider, list, lattices)?);
        let positions = positions::<T>(request);
        let movers = tabulate(request.atoms, |atom| Mover::new(positions[atom], Vec3::default()))?;
        build.candidates(request, &movers, &build.lattices).sift()
    }
}

fn positions<T: Real>(request: &Request) -> &[Vec3<T>] {
    assert_eq!((T::KIND, Device::Cpu), (request.kind, request.device));
    // SAFETY: a request's positions are contiguous, of this type, with a row for each atom.
    unsafe { host_rows(&request.inputs.positions, request.atoms) }
}

fn watched_bytes<'a>(request: &'a Request, wider: &Wider) -> [&'a [u8]; WATCHED] {
    let tensors = watched(&request.inputs);
    std::array::from_fn(|place| match (tensors[place], wider.bytes[place]) {
        // SAFETY: a request's tensors are contiguous, and `wider` has their sizes.
        (Some(tensor), Some(bytes)) => unsafe { host_rows(tensor, bytes) },
        _ => &[],
    })
}

impl Build {
    fn new<T: Real>(
        request: &Request,
        wider: Wider,
        list: Outputs,
        lattices: Vec<PeriodicRows>,
    ) -> Result<Self> {
        let Outputs { pairs, shifts, offsets, slots, .. } = list;
        let (shifts, offsets) = (shifts.unwrap_or_default(), offsets.unwrap_or_default());
        // SAFETY: the wider search is sorted, with int32 indices and shifts.
        let (seconds, rows) = unsafe {
            (&host_rows::<u32>(&pairs, 2 * slots)[slots..], host_rows::<Vec3<i32>>(&shifts, slots))
        };
        let entry = |slot: usize| {
            let [x, y, z] = rows[slot].0;
            seconds[slot] | if x | y | z == 0 { 0 } else { SHIFTED }
        };
        let (now, mut watched) = (positions::<T>(request), <[Vec<u8>; WATCHED]>::default());
        for (kept, bytes) in watched.iter_mut().zip(watched_bytes(request, &wider)) {
            *kept = collected(bytes.iter().copied())?;
        }
        let positions = tabulate(now.len(), |atom| now[atom].map(T::into))?;
        let entries = tabulate(slots, entry)?;
        Ok(Self { wider, entries, shifts, offsets, positions, lattices, watched })
    }

    /// The atoms as they are now, if the candidates still include every pair.
    fn follow<T: Real>(
        &self,
        request: &Request,
        now: &[PeriodicRows],
    ) -> Result<Option<Vec<Mover<T>>>> {
        if self.watched != watched_bytes(request, &self.wider) {
            return Ok(None);
        }
        let (cutoff, reach, then) = (request.options.cutoff, self.wider.reach(), &self.lattices);
        let strains =
            tabulate(now.len(), |system| Strain::new(&then[system], now[system], cutoff, reach))?;
        let (positions, strayed) = (positions::<T>(request), AtomicBool::new(false));
        let (atoms, earlier) = (PerAtom::of(request), &self.positions);
        // An exclusion's shift means another image once an atom has been wrapped.
        let may_wrap = request.inputs.exclusion_shifts.is_none();
        let movers = tabulate(request.atoms, |atom| {
            let (strain, position) = (&strains[atoms.system(atom)], positions[atom]);
            let wrap = strain.follow(earlier[atom], position.map(T::into));
            let wrap = wrap.filter(|&wrap| may_wrap || wrap == Vec3::default());
            if wrap.is_none() && atoms.is_active(atom) {
                strayed.store(true, Relaxed);
            }
            Mover::new(position, wrap.unwrap_or_default())
        })?;
        Ok((!strayed.into_inner()).then_some(movers))
    }

    fn candidates<'a, T: Real>(
        &'a self,
        request: &'a Request,
        movers: &'a [Mover<T>],
        lattices: &'a [PeriodicRows],
    ) -> Candidates<'a, T> {
        // SAFETY: the wider search made them, for as many atoms.
        let (shifts, offsets) = unsafe {
            (
                host_rows(&self.shifts, self.entries.len()),
                host_rows(&self.offsets, movers.len() + 1),
            )
        };
        Candidates { request, entries: &self.entries, shifts, offsets, movers, lattices }
    }
}
