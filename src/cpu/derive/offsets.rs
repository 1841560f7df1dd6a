//! The lattice offsets of the shifts that a task has met. A list has few, and looking is cheaper.

use crate::geometry::{Shift, Vec3};

const ENTRIES: usize = 256;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Offset {
    /// `shift @ cell`.
    pub vector: Vec3,
    pub shift: Vec3<i32>,
}

pub(super) struct Offsets {
    cell: [Vec3; 3],
    keys: [Shift; ENTRIES],
    values: [Offset; ENTRIES],
}

impl Offsets {
    #[inline(always)]
    pub fn new() -> Self {
        Self { cell: <_>::default(), keys: [Shift::ZERO; _], values: [Offset::default(); _] }
    }

    #[inline(always)]
    pub fn use_cell(&mut self, cell: &[Vec3; 3]) {
        if *cell != self.cell {
            // Only entry 0 is asked for the zero shift, so this empties the others.
            (self.cell, self.keys, self.values[0]) = (*cell, [Shift::ZERO; _], Offset::default());
        }
    }

    #[inline(always)]
    pub fn of(&mut self, shift: Shift) -> &Offset {
        let entry = usize::from(shift.hash());
        if self.keys[entry] != shift {
            self.add(entry, shift);
        }
        &self.values[entry]
    }

    #[cold]
    fn add(&mut self, entry: usize, packed: Shift) {
        let shift = packed.unpack();
        self.keys[entry] = packed;
        self.values[entry] = Offset { vector: shift.map(f64::from).times(&self.cell), shift };
    }
}
