//! The binned atoms as the filter reads them.

use std::ops::Range;

use super::TRUSTED_TERMS;
use super::simd::WIDEST;
use crate::base::Result;
use crate::cpu::binning::{Atom, Systems};
use crate::cpu::parallel::{tabulate, tabulate_ranges};
use crate::geometry::{Grid, Real, Vec3};

/// By place, with a vector's worth of padding behind.
pub(in crate::cpu) struct Cloud {
    /// The wrapped positions, NaN where wrapping rounds too much.
    pub(super) coordinates: [Vec<f64>; 3],
    /// Four times each atom's number, to which a rank adds the sign of the image.
    pub(super) ranks: Vec<u32>,
}

impl Cloud {
    pub fn new<T: Real>(systems: &Systems, atoms: &[Atom<T>], cutoff: f64) -> Result<Self> {
        let along = |axis: usize| {
            tabulate_ranges(atoms.len() + WIDEST, |places| {
                let members = systems.members(places.start..places.end.min(atoms.len()));
                let coordinates = members.map(move |(place, system)| {
                    let Atom { position, wrap, .. } = &atoms[place];
                    let coordinate: f64 = position.0[axis].into();
                    if *wrap == Vec3::default() {
                        return coordinate;
                    }
                    let column = Vec3(systems.grid(system).cell.map(|row| row.0[axis]));
                    let wrap = wrap.map(f64::from);
                    let terms = coordinate.abs() + wrap.abs().dot(column.abs());
                    let is_trusted = terms <= TRUSTED_TERMS * cutoff;
                    if is_trusted { coordinate - wrap.dot(column) } else { f64::NAN }
                });
                coordinates.chain([0.0; WIDEST])
            })
        };
        let rank = |place: usize| atoms.get(place).map_or(0, |atom| 4 * atom.index);
        let ranks = tabulate(atoms.len() + WIDEST, rank)?;
        Ok(Self { coordinates: [along(0)?, along(1)?, along(2)?], ranks })
    }

    #[inline(always)]
    pub fn atom(&self, place: u32) -> u32 {
        self.ranks[place as usize] / 4
    }

    #[inline(always)]
    pub fn position(&self, place: usize) -> Vec3 {
        Vec3([0, 1, 2]).map(|axis| self.coordinates[axis][place])
    }

    /// The longest distance from a centre to one of `places`, unless wrapping or the grid's images
    /// round too much.
    pub fn furthest(
        &self,
        places: Range<usize>,
        centres: impl Iterator<Item = Vec3>,
        grid: &Grid,
        cutoff: f64,
    ) -> Option<f64> {
        let from =
            |centre| places.clone().map(move |place| (self.position(place) - centre).length());
        let longer = |most: f64, length: f64| length.is_finite().then(|| most.max(length));
        let is_trusted = grid.image_terms() <= TRUSTED_TERMS * cutoff;
        centres.flat_map(from).try_fold(0.0, longer).filter(|_| is_trusted)
    }
}
