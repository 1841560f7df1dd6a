//! The queries: a binned set as centres, in tiles that lie close enough to share their candidates.

use std::ops::Range;

use super::binning::{Atom, Binned, System};
use crate::geometry::{Bin, Vec3};

/// The most centres in a tile.
pub(super) const TILE: usize = 64;
/// A tile takes further bins until it has this many centres.
const ENOUGH: usize = 16;
/// The most bins that a tile spans.
const SPAN: u64 = 64;

pub(super) struct Centre<T> {
    pub atom: Atom<T>,
    pub wrapped: Vec3,
    /// The number of its row.
    pub row: usize,
}

pub(super) struct Tile<'a> {
    pub system: &'a System,
    /// The first and the last, which differ only along the last axis.
    pub bins: [Bin; 2],
    pub places: Range<usize>,
}

/// Shares the places out among tasks, in a way that does not depend on the thread count.
pub(super) struct Tiling<'a, T> {
    binned: &'a Binned<T>,
    step: usize,
}

impl<'a, T> Tiling<'a, T> {
    pub fn new(binned: &'a Binned<T>) -> Self {
        Self { binned, step: (binned.atoms.len() / 256).clamp(TILE, 512) }
    }

    pub fn tasks(&self) -> usize {
        self.binned.atoms.len().div_ceil(self.step)
    }

    /// At the start of a bin if there is one near, as each part of a bin gathers the same shell.
    fn first_place(&self, task: usize) -> usize {
        let (bins, even) = (&self.binned.bins, task * self.step);
        if even >= bins.len() {
            return bins.len();
        }
        let first = self.binned.systems.starting_at(even)[0].atoms.start;
        let starts_bin = |&place: &usize| place == first || bins[place - 1] != bins[place];
        (0..=even).rev().take(TILE).find(starts_bin).unwrap_or(even)
    }

    pub fn tiles(&self, task: usize) -> impl Iterator<Item = Tile<'a>> {
        let (mut start, end) = (self.first_place(task), self.first_place(task + 1));
        let (bins, mut systems) = (&self.binned.bins, self.binned.systems.starting_at(start));
        std::iter::from_fn(move || {
            let first = *bins[..end].get(start)?;
            systems = &systems[usize::from(start == systems[0].atoms.end)..];
            let joins = |&place: &usize| {
                bins[place] == bins[place - 1]
                    || (place - start < ENOUGH && bins[place].is_in_line_with(first, SPAN))
            };
            let limit = end.min(systems[0].atoms.end).min(start + TILE);
            let places = start..start + 1 + (start + 1..limit).take_while(joins).count();
            start = places.end;
            Some(Tile { system: &systems[0], bins: [first, bins[start - 1]], places })
        })
    }
}
