//! Each centre's nearest neighbours, at a cost that follows their number and not the cutoff.
//!
//! `tree` is the index, and also puts the centres in an order in which each is near the last.
//! `seek` finds a row. Rows are short and dear to find, so they are `held` instead of found twice.

mod best;
mod held;
mod seek;
mod symmetric;
mod tree;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use self::best::Best;
use self::held::Held;
use self::seek::{Query, Seeker};
use self::tree::Forest;
use super::binning::Atom;
use super::budget::{Budget, Meter};
use super::capability::vectorised;
use super::columns::{Columns, Index};
use super::lattices::PerLattice;
use super::members::Members;
use super::parallel::{for_each, map, ranges};
use super::rule::Rule;
use super::sinks::{Images, Rows, write_held};
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::{Lattice, Real, Vec3};
use crate::request::Request;

/// The least centres per task, and the most tasks that a longer search has.
const CENTRES: usize = 128;
const TASKS: usize = 4096;

pub(super) struct Nearest<'a, T> {
    lattices: PerLattice<Lattice>,
    points: Forest<'a, T>,
    queries: Option<Forest<'a, T>>,
    held: Vec<Held>,
}

impl<'a, T: Real> Nearest<'a, T> {
    /// The rows' lengths, and the rows themselves unless they are too many for the outputs.
    pub fn find(
        request: &'a Request,
        budget: &Budget,
    ) -> Result<Result<(Vec<usize>, Self), Fault>> {
        let (set, options) = (sound!(Members::points(request)), &request.options);
        let lattice = |cell, pbc| Lattice::new(cell, pbc, options.cutoff);
        let lattices = sound!(PerLattice::new(request, &set.spans, lattice));
        let (points, mut queries) = (sound!(Forest::new(set, &lattices)), None);
        if let Some(set) = sound!(points.set.queries(request)) {
            queries = Some(sound!(Forest::new(set, &lattices)));
        }
        let rule = sound!(Rule::new(request));
        let mut nearest = Self { lattices, points, queries, held: Vec::new() };
        if let Some(most @ 1..) = options.max_neighbors {
            let room = request.size.filter(|_| options.symmetrize.is_none());
            let room = room.map_or(usize::MAX, |size| request.slots(size));
            let best = || Best::new(most, options.tie_tolerance);
            let found = nearest.seek_all(&rule, best, budget, room);
            if budget.is_spent() {
                return Ok(Err(FaultKind::CountStopped.at(0)));
            }
            nearest.held = sound!(found);
        }
        if let Some(how) = options.symmetrize {
            nearest.held = symmetric::symmetric(&held::rows(&nearest.held, request.rows())?, how)?;
        }
        Ok(Ok((held::lengths(&nearest.held, request.rows())?, nearest)))
    }

    fn centres(&self) -> &Forest<'a, T> {
        self.queries.as_ref().unwrap_or(&self.points)
    }

    /// Past `room` pairs, it only counts.
    fn seek_all(
        &self,
        rule: &Rule<T>,
        best: impl Fn() -> Best + Sync,
        budget: &Budget,
        room: usize,
    ) -> Result<Result<Vec<Held>, Fault>> {
        let (centres, points) = (self.centres(), &self.points);
        // The first lattice with a row beyond the limits. No later one needs searching.
        let (refused, gravest) = (AtomicUsize::new(usize::MAX), Mutex::new(None));
        let (count, step) = (centres.set.len(), (centres.set.len() / TASKS).max(CENTRES));
        let parts = map((0..count).step_by(step), |start| {
            let (mut held, places) = (Held::default(), start..count.min(start + step));
            let mut seeker = Seeker::new(rule, points, best(), Meter::new(budget));
            for (place, span) in centres.set.with_spans(places.clone()) {
                let centre = centres.atoms[place];
                if !rule.is_centre(centre.index)
                    || span.lattice >= refused.load(Relaxed)
                    || budget.is_spent()
                {
                    continue;
                }
                let query = Query {
                    centre,
                    wrapped: centres.wrapped(place),
                    terms: centre.terms(self.lattices.of(span.lattice))
                        + points.terms[span.searched],
                    span: span.searched,
                    lattice: self.lattices.of(span.lattice),
                };
                if let Err(limit) = vectorised(
                    #[inline(always)]
                    || seeker.seek(&query),
                )? {
                    let mut gravest = gravest.lock().unwrap_or_else(|held| held.into_inner());
                    if span.lattice < refused.fetch_min(span.lattice, Relaxed) {
                        *gravest = Some(limit.at(span.lattice));
                    }
                } else if budget.counted() > room {
                    held.count_row(centre.index, seeker.best.len())?;
                } else {
                    held.add_row(centre.index, |rows| seeker.best.append_to(rows))?;
                }
                seeker.meter.add(seeker.best.len(), 0)?;
            }
            Ok(held)
        })?;
        let parts = parts.into_iter().collect::<Result<_>>()?;
        Ok(gravest.into_inner().unwrap_or_else(|held| held.into_inner()).map_or(Ok(parts), Err))
    }

    pub fn write<I: Index>(self, rows: Rows, columns: &mut Columns<T, I>) -> Result<()> {
        let (set, columns) = (&self.centres().set, &*columns);
        let neighbors = held::rows(&self.held, set.positions.len())?;
        for_each(ranges(set.len()), |members| {
            let mut images = Images::default();
            vectorised(
                #[inline(always)]
                || {
                    for (member, span) in set.with_spans(members) {
                        let (atom, cell) = (set.atom(member), &self.lattices.of(span.lattice).cell);
                        let (position, index) = (set.positions[atom], atom as u32);
                        let centre = Atom { position, wrap: Vec3::default(), index };
                        let (slots, seen) = (rows.slots(atom), (self.points.set.positions, cell));
                        // SAFETY: the slots are this member's row, and `columns` is ours alone.
                        unsafe {
                            write_held(columns, slots, &centre, neighbors[atom], seen, &mut images)
                        }?;
                    }
                    Ok(())
                },
            )
        })
    }
}
