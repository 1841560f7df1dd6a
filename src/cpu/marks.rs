//! A selection in the form that the filter tests: a few words for each of a round's lanes.
//!
//! Groups and exclusions become bit patterns that may match by chance, so a match is only a doubt.

use super::filter::{Tests, WIDEST};
use super::memory::{grow, reserve};
use super::selection::Selection;
use crate::base::Result;

pub(super) struct Marks<'a> {
    selection: &'a Selection<'a>,
    cutoff: f64,
    /// Each lane's atom. Here and below, a column is as long as the longest round needed.
    atoms: Vec<u32>,
    /// The centres' types whose rows have a shorter cutoff, and those cutoffs for each lane.
    types: Vec<i64>,
    by_type: Vec<Vec<u32>>,
    radii: Vec<u32>,
    groups: Vec<u32>,
    excluded: [Vec<u32>; 2],
}

/// Every pattern has sixteen bits, so one covers only itself. None covers an atom in no group.
#[inline(always)]
fn group_bits(group: i64) -> u32 {
    let hash = u32::from((group ^ group >> 16 ^ group >> 32 ^ group >> 48) as u16);
    if group < 0 { u32::MAX } else { hash | !hash << 16 }
}

/// One bit in each of two words. Bonded atoms have close numbers, and so share the second.
#[inline(always)]
fn atom_bits(atom: u32) -> [u32; 2] {
    [1 << (atom % 32), 1 << (atom / 32 % 32)]
}

#[inline(always)]
fn fill(column: &mut Vec<u32>, atoms: &[u32], word: impl Fn(usize) -> u32) -> Result<()> {
    grow(column, atoms.len() + WIDEST)?;
    column.iter_mut().zip(atoms).for_each(|(out, &atom)| *out = word(atom as usize));
    Ok(())
}

impl<'a> Marks<'a> {
    /// `None` if nothing is selected.
    pub fn new(selection: &'a Selection, cutoff: f64) -> Option<Self> {
        let (atoms, types, by_type, radii, groups, excluded) = Default::default();
        let marks = Self { selection, cutoff, atoms, types, by_type, radii, groups, excluded };
        (!selection.is_empty()).then_some(marks)
    }

    /// Starts a round, given the atoms of its centres and of its lanes.
    pub fn start(
        &mut self,
        centres: impl Iterator<Item = u32>,
        lanes: impl ExactSizeIterator<Item = u32>,
    ) -> Result<()> {
        let (selection, per_cutoff) = (self.selection, 1.0 / self.cutoff);
        let in_cutoffs = |length: f64| ((length * per_cutoff) as f32).to_bits();
        self.atoms.clear();
        reserve(&mut self.atoms, lanes.len())?;
        self.atoms.extend(lanes);
        self.types.clear();
        for kind in centres.filter_map(|centre| selection.types.get(centre as usize)) {
            if selection.type_bounds[*kind as usize][0] < self.cutoff && !self.types.contains(kind)
            {
                grow(&mut self.by_type, self.types.len() + 1)?;
                let (row, column) =
                    (selection.cutoffs_of(*kind), &mut self.by_type[self.types.len()]);
                fill(column, &self.atoms, |atom| in_cutoffs(row[selection.types[atom] as usize]))?;
                self.types.push(*kind);
            }
        }
        if !selection.radii.is_empty() {
            fill(&mut self.radii, &self.atoms, |atom| in_cutoffs(selection.radii[atom]))?;
        }
        if !selection.groups.is_empty() {
            fill(&mut self.groups, &self.atoms, |atom| group_bits(selection.groups[atom]))?;
        }
        if selection.exclusions.is_some() {
            fill(&mut self.excluded[0], &self.atoms, |atom| atom_bits(atom as u32)[0])?;
            fill(&mut self.excluded[1], &self.atoms, |atom| atom_bits(atom as u32)[1])?;
        }
        Ok(())
    }

    /// For one of the round's centres.
    #[inline(never)]
    pub fn tests(&self, centre: u32) -> Tests<'_> {
        let (selection, atom) = (self.selection, centre as usize);
        let column = self.types.iter().position(|kind| *kind == selection.types[atom]);
        let group = selection.groups.get(atom).filter(|&&group| group >= 0);
        let excluded = selection.exclusions.as_ref().map(|all| {
            let mut own = [0, 0];
            // A long row has soon set every bit.
            for [low, high] in all.of(centre).atoms().map(atom_bits) {
                own = [own[0] | low, own[1] | high];
                if own == [u32::MAX; 2] {
                    break;
                }
            }
            [(&self.excluded[0][..], own[0]), (&self.excluded[1][..], own[1])]
        });
        Tests {
            by_type: column.map(|column| (&self.by_type[column][..], 0.0)),
            by_radii: selection
                .radii
                .get(atom)
                .map(|own| (&self.radii[..], (own / self.cutoff) as f32)),
            group: group.map(|&group| (&self.groups[..], group_bits(group))),
            excluded,
        }
    }
}
