//! The candidates that a list with a skin keeps, and whether they still serve.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use tch::Kind;

use super::selection::PerAtom;
use super::store::{Levels, Store};
use super::tray::{Atoms, Mover};
use crate::base::{Error, Limit, Report, Result};
use crate::cpu::members::positions;
use crate::cpu::memory::collected;
use crate::cpu::parallel::tabulate;
use crate::cpu::search::search;
use crate::geometry::{PeriodicRows, Real, Shift, Strain, Vec3};
use crate::layout::Outputs;
use crate::request::{Request, WATCHED, Wider, host_rows, most_candidates, watched};

/// What the wider search found, and from what.
#[derive(Debug)]
struct Build {
    wider: Wider,
    candidates: Store,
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
        if let Some(found) = self.sift_kept::<T>(request, &lattices)? {
            return Ok(found);
        }
        (self.build, self.rebuilds) = (None, self.rebuilds + 1);
        let most = most_candidates(request.size.unwrap_or(0));
        if self.too_many.as_ref().is_some_and(|(of, limit)| *of == wider && most < 2 * limit) {
            return Ok(None);
        }
        match Store::find::<T>(&wider.request(request, None)?, most) {
            Ok(Ok(found)) => self.build = Build::new::<T>(request, wider, found, &lattices).ok(),
            Err(Error::OutOfMemory { .. } | Error::LimitExceeded { limit: Limit::Pairs }) => {
                self.too_many = Some((wider, most));
            }
            Ok(Err(_)) | Err(_) => {}
        }
        Ok(self.sift_kept::<T>(request, &lattices)?.flatten())
    }

    /// `None` if no candidates serve, and `Some(None)` if the selection has a fault.
    fn sift_kept<T: Real>(
        &self,
        request: &Request,
        lattices: &[PeriodicRows],
    ) -> Result<Option<Option<(Outputs, Report)>>> {
        let Some(build) = &self.build else { return Ok(None) };
        let atoms = build.follow::<T>(request, lattices)?;
        atoms.map(|atoms| build.candidates.sift::<T>(request, &atoms)).transpose()
    }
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
        candidates: Store,
        lattices: &[PeriodicRows],
    ) -> Result<Self> {
        let (now, mut watched) = (positions::<T>(request), <[Vec<u8>; WATCHED]>::default());
        for (kept, bytes) in watched.iter_mut().zip(watched_bytes(request, &wider)) {
            *kept = collected(bytes.iter().copied())?;
        }
        Ok(Self {
            wider,
            candidates,
            positions: tabulate(now.len(), |atom| now[atom].map(T::into))?,
            lattices: collected(lattices.iter().copied())?,
            watched,
        })
    }

    /// The atoms as they are now, if the candidates still include every pair.
    fn follow<'a, T: Real>(
        &self,
        request: &Request,
        lattices: &'a [PeriodicRows],
    ) -> Result<Option<Atoms<'a>>> {
        if self.watched != watched_bytes(request, &self.wider) {
            return Ok(None);
        }
        let (cutoff, reach, then) = (request.options.cutoff, self.wider.reach(), &self.lattices);
        let strains = tabulate(lattices.len(), |system| {
            Strain::new(&then[system], lattices[system], cutoff, reach)
        })?;
        let (now, earlier, atoms) =
            (positions::<T>(request), &self.positions, PerAtom::of(request));
        // An exclusion's shift means another image once an atom has been wrapped.
        let may_wrap = request.inputs.exclusion_shifts.is_none();
        let (levels, spared) = (Levels::up_to(reach), atoms.spared());
        let [sure_start, sure_end, highest] = [0, u8::MAX, 0].map(AtomicU8::new);
        let follow = |atom: usize| {
            let (strain, position) = (&strains[atoms.system(atom)], now[atom].map(T::into));
            let (wrap, strayed) = strain.follow(earlier[atom], position)?;
            let doubtful = |limit| strain.doubtful(limit, strayed).map(|bound| levels.of(bound));
            let start =
                if spared.start > 0.0 { doubtful(spared.start)[1].saturating_add(1) } else { 0 };
            let (end, high) = (doubtful(spared.end.min(cutoff))[0], doubtful(cutoff)[1]);
            // Looking first spares the three a write from every thread.
            if start > sure_start.load(Relaxed)
                || end < sure_end.load(Relaxed)
                || high > highest.load(Relaxed)
            {
                sure_start.fetch_max(start, Relaxed);
                sure_end.fetch_min(end, Relaxed);
                highest.fetch_max(high, Relaxed);
            }
            let wrap = Shift::pack(wrap);
            (may_wrap || wrap == Shift::ZERO).then_some(Mover::new(position, wrap))
        };
        let has_strayed = AtomicBool::new(false);
        let movers = tabulate(request.atoms, |atom| {
            follow(atom).unwrap_or_else(|| {
                if atoms.is_active(atom) {
                    has_strayed.store(true, Relaxed);
                }
                Mover::default()
            })
        })?;
        let (sure, highest) =
            (sure_start.into_inner()..sure_end.into_inner(), highest.into_inner());
        Ok((!has_strayed.into_inner()).then_some(Atoms { movers, lattices, sure, highest }))
    }
}
