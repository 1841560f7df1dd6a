//! What makes a pair.

use std::ops::Range;

use super::binning::Atom;
use super::filter::{Frame, Probe, rank};
use super::memory::collected;
use super::tiles::Centre;
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::{Real, Shift, Vec3, is_minimum_image, pair_delta};
use crate::request::{Format, Request, host_rows};

#[derive(Clone, Copy)]
struct Types<'a> {
    of_atoms: &'a [i64],
    cutoffs: &'a [f64],
    count: usize,
    max_cutoff: f64,
}

pub(super) struct Rule<'a, T> {
    threshold: T,
    min_cutoff: T,
    minimum_image: Option<f64>,
    types: Option<Types<'a>>,
    /// Each type's shortest cutoff, in cutoffs.
    shortest: Vec<f32>,
    /// The distances, in cutoffs, that no option but the types can refuse. They skip
    /// [`lists`](Self::lists), so an option that is tested there must narrow this too.
    sure: Range<f32>,
    centers: Option<&'a [u8]>,
    pub self_pairs: bool,
    pub full: bool,
    pub cutoff: f64,
    pub max_neighbors: usize,
    /// The list is in `(i, j, S)` order. Otherwise each pair is met from one end only, so the
    /// rule must be symmetric and every atom a centre.
    pub sorted: bool,
}

impl<'a, T: Real> Rule<'a, T> {
    pub fn new(request: &'a Request) -> Result<Self> {
        let (options, inputs, count) = (&request.options, &request.inputs, request.type_count);
        let types = inputs.types.as_ref().zip(inputs.type_cutoffs.as_ref());
        // SAFETY: a request has one int64 type for each atom, and a square float64 table.
        let types = types.map(|(types, table)| unsafe {
            let (of_atoms, cutoffs) =
                (host_rows(types, request.atoms), host_rows(table, count * count));
            Types { of_atoms, cutoffs, count, max_cutoff: request.max_type_cutoff }
        });
        let rows = types.map_or([].chunks(1), |types| types.cutoffs.chunks(types.count.max(1)));
        let least = |row: &[f64]| row.iter().copied().fold(options.cutoff, f64::min);
        // The least positive start still leaves coincident atoms to the exact test.
        let start = ((options.min_cutoff / options.cutoff) as f32).max(f32::MIN_POSITIVE);
        let start = if options.min_cutoff > 0.0 { start } else { 0.0 };
        Ok(Self {
            shortest: collected(rows.map(|row| (least(row) / options.cutoff) as f32))?,
            sure: start..if request.minimum_image.is_some() { 0.0 } else { 1.0 },
            threshold: request.threshold(),
            min_cutoff: T::of(options.min_cutoff),
            minimum_image: request.minimum_image,
            types,
            // SAFETY: a request's centers are contiguous bool, one for each atom.
            centers: inputs.centers.as_ref().map(|mask| unsafe { host_rows(mask, request.atoms) }),
            self_pairs: options.self_pairs,
            cutoff: options.cutoff,
            full: options.full,
            max_neighbors: options.max_neighbors.unwrap_or(usize::MAX),
            sorted: request.format != Format::Unordered,
        })
    }

    /// Must pass before [`lists`](Self::lists) is used.
    pub fn check_types(&self) -> Result<(), Fault> {
        let Some(Types { of_atoms, cutoffs, count, max_cutoff }) = self.types else {
            return Ok(());
        };
        for (entry, cutoff) in cutoffs.iter().enumerate() {
            let (row, column) = (entry / count, entry % count);
            if !(0.0..=max_cutoff).contains(cutoff) || *cutoff != cutoffs[column * count + row] {
                return Err(FaultKind::InvalidTypeCutoffs.at(row << 16 | column));
            }
        }
        let stray = of_atoms.iter().position(|kind| !(0..count as i64).contains(kind));
        stray.map_or(Ok(()), |atom| Err(FaultKind::InvalidType.at(atom)))
    }

    pub fn is_centre(&self, atom: u32) -> bool {
        self.centers.is_none_or(|mask| mask[atom as usize] != 0)
    }

    /// The filter's test for this centre.
    #[inline(always)]
    pub fn probe(&self, frame: &Frame, centre: &Centre<T>) -> Probe {
        let (atom, Range { start, end }) = (centre.atom.index, self.sure.clone());
        let kind = self.types.map(|types| types.of_atoms[atom as usize] as usize);
        let end = kind.map_or(end, |kind| self.shortest[kind].min(end));
        let own = rank(centre.row as u32, Vec3::default());
        let first_skipped = if self.sorted && self.full { own } else { 0 };
        let skipped = first_skipped..own + u32::from(!(self.sorted && self.self_pairs));
        frame.probe(centre.wrapped, start..end, skipped)
    }

    /// The exact test. An atom's pair with itself passes, unless the probe has skipped it.
    #[inline(always)]
    pub fn lists(&self, from: &Atom<T>, to: &Atom<T>, shift: Vec3<i32>, cell: &[Vec3; 3]) -> bool {
        let shift = Shift::pack(shift);
        let delta = pair_delta(from.position, to.position, shift, cell);
        let is_selected = |distance: T| {
            let within_type = |types: Types| {
                let [i, j] = [from, to].map(|atom| types.of_atoms[atom.index as usize] as usize);
                distance < T::of(types.cutoffs[i * types.count + j])
            };
            let is_minimum =
                |cutoff| is_minimum_image(to.position - from.position, shift, cell, cutoff);
            distance >= self.min_cutoff
                && self.types.is_none_or(within_type)
                && self.minimum_image.is_none_or(is_minimum)
        };
        delta.dot(delta) < self.threshold
            && ((from.index == to.index && shift == Shift::ZERO)
                || is_selected(delta.dot(delta).sqrt()))
    }
}
