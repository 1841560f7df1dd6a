//! The atoms or queries that take part in a search, system by system.

use std::ops::Range;

use tch::Tensor;

use super::memory::{collected, with_capacity};
use super::parallel::{concat, map, ranges, tabulate};
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::{Real, Vec3};
use crate::request::{Request, host_rows};

/// The members that share a batch index.
#[derive(Clone)]
pub(super) struct Span {
    pub members: Range<usize>,
    /// Its row of the cell and the pbc.
    pub lattice: usize,
    /// The points' span in which its members find their neighbours.
    pub searched: usize,
    system: i64,
}

/// Members are numbered without gaps, in the order of their atoms.
pub(super) struct Members<'a, T> {
    /// By atom.
    pub positions: &'a [Vec3<T>],
    /// Each member's atom, unless every atom is one.
    atoms: Option<Vec<u32>>,
    /// In batch order, and none empty.
    pub spans: Vec<Span>,
    pub not_finite: FaultKind,
    pub too_far: FaultKind,
}

impl<'a, T: Real> Members<'a, T> {
    /// The active atoms.
    pub fn points(request: &'a Request) -> Result<Result<Self, Fault>> {
        let inputs = &request.inputs;
        let positions = positions(request);
        let spans = match spans(request, inputs.batch.as_ref(), request.atoms)? {
            Ok(spans) => spans,
            Err(atom) => return Ok(Err(FaultKind::InvalidBatch.at(atom))),
        };
        let (not_finite, too_far) = (FaultKind::NonFinitePosition, FaultKind::AtomTooFar);
        let mut points = Self { positions, atoms: None, spans, not_finite, too_far };
        if let Some(mask) = &inputs.active {
            // SAFETY: a request's mask is contiguous bool, one for each atom.
            let active = unsafe { host_rows::<u8>(mask, request.atoms) };
            points.retain(|_, atom| active[atom] != 0)?;
            points.spans.iter_mut().enumerate().for_each(|(number, span)| span.searched = number);
        }
        Ok(Ok(points))
    }

    /// The queries whose system has some of these points, if there are two sets.
    pub fn queries(&self, request: &'a Request) -> Result<Result<Option<Self>, Fault>> {
        let Some(given) = &request.queries else { return Ok(Ok(None)) };
        let positions = rows_of::<T>(request, &given.positions, given.count);
        let mut spans = match spans(request, given.batch.as_ref(), given.count)? {
            Ok(spans) => spans,
            Err(query) => return Ok(Err(FaultKind::InvalidQueryBatch.at(query))),
        };
        let (not_finite, too_far) = (FaultKind::NonFiniteQuery, FaultKind::QueryTooFar);
        let strays = map(ranges(given.count), |mut queries| {
            queries.find(|&query| !positions[query].map(T::into).is_finite())
        })?;
        if let Some(query) = strays.into_iter().flatten().next() {
            return Ok(Err(not_finite.at(query)));
        }
        for span in &mut spans {
            let found = self.spans.binary_search_by_key(&span.system, |points| points.system);
            span.searched = found.unwrap_or(usize::MAX);
        }
        let mut queries = Self { positions, atoms: None, spans, not_finite, too_far };
        let has_points = |span: &Span| span.searched != usize::MAX;
        if !queries.spans.iter().all(has_points) {
            queries.retain(|span, _| has_points(span))?;
        }
        Ok(Ok(Some(queries)))
    }

    /// Until now, every atom has been a member.
    fn retain(&mut self, keeps: impl Fn(&Span, usize) -> bool) -> Result<()> {
        let mut atoms = with_capacity(self.positions.len())?;
        self.spans.retain_mut(|span| {
            let start = atoms.len();
            atoms.extend(span.members.clone().filter(|&atom| keeps(span, atom)).map(|a| a as u32));
            span.members = start..atoms.len();
            start < atoms.len()
        });
        self.atoms = Some(atoms);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.spans.last().map_or(0, |span| span.members.end)
    }

    #[inline(always)]
    pub fn atom(&self, member: usize) -> usize {
        self.atoms.as_ref().map_or(member, |atoms| atoms[member] as usize)
    }

    #[inline(always)]
    pub fn position(&self, member: usize) -> Vec3<T> {
        self.positions[self.atom(member)]
    }

    /// Each of these members with its span.
    pub fn with_spans(&self, members: Range<usize>) -> impl Iterator<Item = (usize, &Span)> {
        let first = self.spans.partition_point(|span| span.members.end <= members.start);
        let mut rest = &self.spans[first..];
        members.map(move |member| {
            rest = &rest[usize::from(member == rest[0].members.end)..];
            (member, &rest[0])
        })
    }
}

/// The points' positions, by atom.
pub(super) fn positions<T: Real>(request: &Request) -> &[Vec3<T>] {
    rows_of(request, &request.inputs.positions, request.atoms)
}

/// One of the request's two tensors of positions.
fn rows_of<'a, T: Real>(request: &Request, positions: &'a Tensor, rows: usize) -> &'a [Vec3<T>] {
    assert_eq!((T::KIND, 3 * rows), (request.kind, positions.numel()));
    // SAFETY: a request's positions are contiguous, and of this type and length.
    unsafe { host_rows(positions, rows) }
}

/// The runs of one batch index, or the first atom whose index is bad.
fn spans(
    request: &Request,
    batch: Option<&Tensor>,
    atoms: usize,
) -> Result<Result<Vec<Span>, usize>> {
    let Some(batch) = batch else {
        let whole = Span { members: 0..atoms, lattice: 0, searched: 0, system: 0 };
        return collected([whole].into_iter()).map(Ok);
    };
    // SAFETY: a request's batches are contiguous int64, with an index for each atom or query.
    let (batch, rows) = (unsafe { host_rows::<i64>(batch, atoms) }, request.systems());
    let is_start = |&atom: &usize| atom == 0 || batch[atom] != batch[atom - 1];
    let is_bad = |&atom: &usize| {
        batch[atom] < if atom == 0 { 0 } else { batch[atom - 1] }
            || rows.is_some_and(|rows| batch[atom] >= rows as i64)
    };
    let surveys =
        map(ranges(atoms), |atoms| (atoms.clone().find(is_bad), atoms.filter(is_start).count()))?;
    if let Some(atom) = surveys.iter().find_map(|&(bad, _)| bad) {
        return Ok(Err(atom));
    }
    let counts = surveys.iter().map(|&(_, starts)| starts);
    let starts = concat(ranges(atoms).zip(counts), |atoms| atoms.filter(is_start))?;
    let span = |number: usize| {
        let members = starts[number]..starts.get(number + 1).copied().unwrap_or(atoms);
        let system = batch[members.start];
        Span { members, lattice: rows.map_or(0, |_| system as usize), searched: number, system }
    };
    tabulate(starts.len(), span).map(Ok)
}
