//! The tensors that leave pairs out, checked.

use tch::Tensor;

use super::exclusions::{Excluded, Exclusions};
use super::memory::collected;
use super::parallel::{map, ranges};
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::Shift;
use crate::request::{Request, host_rows};

/// The least and the greatest of some numbers.
type Bounds = [f64; 2];

const NO_BOUNDS: Bounds = [f64::INFINITY, 0.0];

fn widened([least, most]: Bounds, [low, high]: Bounds) -> Bounds {
    [least.min(low), most.max(high)]
}

/// A slice is empty when its tensor is not given. Only active atoms may be looked up.
pub(super) struct Selection<'a> {
    types: &'a [i64],
    type_cutoffs: &'a [f64],
    /// Of each row of the table.
    type_bounds: Vec<Bounds>,
    radii: &'a [f64],
    radius_bounds: Bounds,
    groups: &'a [i64],
    exclusions: Option<Exclusions>,
}

/// The selection for one centre.
#[derive(Clone, Copy)]
pub(super) struct RowSelection<'a> {
    types: &'a [i64],
    /// The centre's row of the table.
    type_cutoffs: &'a [f64],
    radii: &'a [f64],
    radius: f64,
    /// Empty if the centre is in none.
    groups: &'a [i64],
    group: i64,
    pub excluded: Option<Excluded<'a>>,
}

/// # Safety
/// `tensor` is a request's, with `length` values of type `V`.
unsafe fn values<V>(tensor: &Option<Tensor>, length: usize) -> &[V] {
    // SAFETY: the caller's promise; a request's tensors are contiguous inputs.
    tensor.as_ref().map_or(&[], |tensor| unsafe { host_rows(tensor, length) })
}

impl<'a> Selection<'a> {
    pub fn new(request: &'a Request) -> Result<Result<Self, Fault>> {
        let (inputs, atoms, count) = (&request.inputs, request.atoms, request.type_count);
        // SAFETY: these are the types and the shapes that the request has checked.
        let (types, type_cutoffs, radii, groups, active) = unsafe {
            (
                values::<i64>(&inputs.types, atoms),
                values::<f64>(&inputs.type_cutoffs, count * count),
                values::<f64>(&inputs.radii, atoms),
                values::<i64>(&inputs.groups, atoms),
                values::<u8>(&inputs.active, atoms),
            )
        };
        let is_active = |&atom: &usize| active.get(atom) != Some(&0);
        let first_active = |length: usize, is_bad: &(dyn Fn(usize) -> bool + Sync)| {
            let found =
                map(ranges(length), |mut atoms| atoms.find(|at| is_bad(*at) && is_active(at)));
            found.map(|found| found.into_iter().flatten().next())
        };

        if let Some(fault) = table_fault(request, type_cutoffs) {
            return Ok(Err(fault));
        }
        if let Some(atom) = first_active(types.len(), &|atom| types[atom] as u64 >= count as u64)? {
            return Ok(Err(FaultKind::InvalidType.at(atom)));
        }
        let exclusions = sound!(Exclusions::new(request));
        let is_bad_radius = |atom: usize| !(0.0..f64::INFINITY).contains(&radii[atom]);
        if let Some(atom) = first_active(radii.len(), &is_bad_radius)? {
            return Ok(Err(FaultKind::InvalidRadius.at(atom)));
        }

        let of_row = |row: &[f64]| row.iter().map(|&cutoff| [cutoff; 2]).fold(NO_BOUNDS, widened);
        let of_radii = map(ranges(radii.len()), |atoms| {
            atoms.filter(is_active).map(|atom| [radii[atom]; 2]).fold(NO_BOUNDS, widened)
        })?;
        Ok(Ok(Self {
            types,
            type_cutoffs,
            type_bounds: collected(type_cutoffs.chunks(count.max(1)).map(of_row))?,
            radii,
            radius_bounds: of_radii.into_iter().fold(NO_BOUNDS, widened),
            groups,
            exclusions,
        }))
    }

    /// Whether a pair may be left out whatever its distance.
    #[inline(always)]
    pub fn names_pairs(&self) -> bool {
        !self.groups.is_empty() || self.exclusions.is_some()
    }

    /// The shortest and the longest that the centre's [`limit`](RowSelection::limit)s may be.
    #[inline(always)]
    pub fn limits(&self, centre: u32) -> Bounds {
        let kind = self.types.get(centre as usize);
        let by_type = kind.map_or([f64::INFINITY; 2], |&kind| self.type_bounds[kind as usize]);
        self.radii.get(centre as usize).map_or(by_type, |radius| {
            [0, 1].map(|end| by_type[end].min(radius + self.radius_bounds[end]))
        })
    }

    #[inline(always)]
    pub fn row(&self, centre: u32) -> RowSelection<'_> {
        let (atom, count) = (centre as usize, self.type_bounds.len());
        let row = self.types.get(atom).map(|&kind| &self.type_cutoffs[kind as usize * count..]);
        let group = self.groups.get(atom).copied().unwrap_or(-1);
        RowSelection {
            types: self.types,
            type_cutoffs: row.unwrap_or_default(),
            radii: self.radii,
            radius: self.radii.get(atom).copied().unwrap_or(0.0),
            groups: if group < 0 { &[] } else { self.groups },
            group,
            excluded: self.exclusions.as_ref().map(|all| all.of(centre)).filter(|e| !e.is_empty()),
        }
    }
}

fn table_fault(request: &Request, table: &[f64]) -> Option<Fault> {
    let (count, needs_symmetry) = (request.type_count, !request.options.full);
    table.iter().enumerate().find_map(|(entry, cutoff)| {
        let (row, column) = (entry / count, entry % count);
        let is_bad = !(0.0..=request.max_type_cutoff).contains(cutoff)
            || (needs_symmetry && *cutoff != table[column * count + row]);
        is_bad.then(|| FaultKind::InvalidTypeCutoffs.at(row << 16 | column))
    })
}

impl RowSelection<'_> {
    /// The distance that a pair with this atom has to be below, besides the cutoff.
    #[inline(always)]
    pub fn limit(&self, atom: u32) -> f64 {
        let kind = self.types.get(atom as usize);
        let by_type = kind.map_or(f64::INFINITY, |&kind| self.type_cutoffs[kind as usize]);
        let by_radii = self.radii.get(atom as usize).map_or(by_type, |other| self.radius + other);
        if by_radii < by_type { by_radii } else { by_type }
    }

    #[inline(always)]
    pub fn has_group(&self) -> bool {
        !self.groups.is_empty()
    }

    #[inline(always)]
    pub fn shares_group(&self, atom: u32) -> bool {
        self.groups.get(atom as usize) == Some(&self.group)
    }

    /// Whether the pair is left out whatever its distance.
    #[inline(always)]
    pub fn names(&self, atom: u32, shift: Shift) -> bool {
        self.shares_group(atom) || self.excluded.is_some_and(|excluded| excluded.has(atom, shift))
    }

    /// Whether every image of the atom is.
    pub fn names_every_image(&self, atom: u32) -> bool {
        self.shares_group(atom) || self.excluded.is_some_and(|excluded| excluded.has_all(atom))
    }
}
