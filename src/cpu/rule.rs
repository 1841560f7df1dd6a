//! What makes a pair.

use crate::base::{Fault, FaultKind};
use crate::geometry::{Real, Shift, Vec3, is_minimum_image, pair_delta};
use crate::request::{Format, Request, host_rows};

/// An image of an atom. A pair's shift is the difference of its points' shifts.
#[derive(Clone, Copy, Default)]
pub(super) struct Point<T> {
    pub position: Vec3<T>,
    pub atom: u32,
    pub shift: Shift,
}

#[derive(Clone, Copy)]
struct Types<'a> {
    of_atoms: &'a [i64],
    cutoffs: &'a [f64],
    count: usize,
    max_cutoff: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Rule<'a, T> {
    threshold: T,
    min_cutoff: T,
    minimum_image: Option<f64>,
    types: Option<Types<'a>>,
    centers: Option<&'a [u8]>,
    self_pairs: bool,
    pub per_cutoff: T,
    pub full: bool,
    pub max_neighbors: usize,
    /// The filter's verdict is not the last word.
    pub tests_each_pair: bool,
    /// Centres meet the whole shell, and so get whole rows.
    pub by_rows: bool,
}

impl<'a, T: Real> Rule<'a, T> {
    pub fn new(request: &'a Request) -> Self {
        let (options, inputs, count) = (&request.options, &request.inputs, request.type_count);
        let types = inputs.types.as_ref().zip(inputs.type_cutoffs.as_ref());
        // SAFETY: a request has one int64 type for each atom, and a square float64 table.
        let types = types.map(|(types, table)| unsafe {
            let (of_atoms, cutoffs) =
                (host_rows(types, request.atoms), host_rows(table, count * count));
            Types { of_atoms, cutoffs, count, max_cutoff: request.max_type_cutoff }
        });
        Self {
            threshold: request.threshold(),
            min_cutoff: T::of(options.min_cutoff),
            minimum_image: request.minimum_image,
            types,
            // SAFETY: a request's centers are contiguous bool, one for each atom.
            centers: inputs.centers.as_ref().map(|mask| unsafe { host_rows(mask, request.atoms) }),
            self_pairs: options.self_pairs,
            per_cutoff: T::of(1.0 / options.cutoff),
            full: options.full,
            max_neighbors: options.max_neighbors.unwrap_or(usize::MAX),
            tests_each_pair: request.tests_each_pair(),
            by_rows: request.format != Format::Unordered,
        }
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

    /// An atom's pair with itself passes; [`belongs_in_row`](Self::belongs_in_row) decides on it.
    pub fn lists(&self, from: &Point<T>, to: &Point<T>, cell: &[Vec3; 3]) -> bool {
        let shift = to.shift - from.shift;
        let delta = pair_delta(from.position, to.position, shift, cell);
        let is_selected = |distance: T| {
            let within_type = |types: Types| {
                let [i, j] = [from, to].map(|point| types.of_atoms[point.atom as usize] as usize);
                distance < T::of(types.cutoffs[i * types.count + j])
            };
            let is_minimum =
                |cutoff| is_minimum_image(to.position - from.position, shift, cell, cutoff);
            distance >= self.min_cutoff
                && self.types.is_none_or(within_type)
                && self.minimum_image.is_none_or(is_minimum)
        };
        delta.dot(delta) < self.threshold
            && ((from.atom == to.atom && shift == Shift::ZERO)
                || is_selected(delta.dot(delta).sqrt()))
    }

    #[inline(always)]
    pub fn belongs_in_row(&self, from: &Point<T>, to: &Point<T>) -> bool {
        match (from.atom == to.atom, from.shift == to.shift) {
            (false, _) => self.full | (from.atom < to.atom),
            (true, false) => self.full | (from.shift < to.shift),
            (true, true) => self.self_pairs,
        }
    }
}
