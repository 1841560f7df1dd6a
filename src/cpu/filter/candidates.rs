//! The images of atoms that lie near a tile, one to a lane.

use super::kernels::{KERNELS, Kernels};
use super::simd::WIDEST;
use super::table::{Cursor, Table};
use super::{Cloud, Frame, Probe, Tests};
use crate::base::Result;
use crate::cpu::binning::Run;
use crate::cpu::memory::grow;

/// The most candidates that are held at a time. Sorting counts them in sixteen bits.
const ROUND: usize = 1 << 15;
/// Fewer candidates than this are sorted by comparison, and more by digits.
const FEW: usize = 48;
const DIGIT_BITS: u32 = 9;

/// Room for what one centre's sifting finds.
#[derive(Default)]
pub(in crate::cpu) struct Lanes {
    hits: Vec<u32>,
    doubts: Vec<u32>,
}

pub(in crate::cpu) struct Candidates {
    kernels: &'static Kernels,
    table: Table,
    count: usize,
    spare: Table,
    order: [Vec<u64>; 2],
}

impl Candidates {
    pub fn new() -> Self {
        let (table, spare, order) = Default::default();
        Self { kernels: &KERNELS, table, count: 0, spare, order }
    }

    /// Takes the next round of those atoms of `runs` that may be near the frame's centres, in
    /// their order. Returns whether it is the last.
    pub fn gather(
        &mut self,
        cloud: &Cloud,
        runs: &[Run],
        frame: &Frame,
        cursor: &mut Cursor,
    ) -> Result<bool> {
        let rest = runs[cursor.run..].iter().take(ROUND);
        let room = rest.map(|run| run.places.len()).sum::<usize>().min(ROUND);
        self.table.make_room(room + 2 * WIDEST)?;
        self.count = (self.kernels.gather)(cloud, runs, frame, cursor, &mut self.table, ROUND);
        self.pad();
        Ok(cursor.run == runs.len())
    }

    fn pad(&mut self) {
        for column in self.table.columns_mut().into_iter().take(3) {
            column[self.count..][..WIDEST].fill(f32::INFINITY.to_bits());
        }
    }

    /// Each lane's place, and the number of its run.
    #[inline(always)]
    pub fn sources(&self) -> [&[u32]; 2] {
        let [.., places, runs] = self.table.columns();
        [&places[..self.count], &runs[..self.count]]
    }

    /// The number of sure pairs, and the lanes in doubt. With `LIST`, the sure ones are first in
    /// `lanes.hits`, which has room for the others too. Both are in order.
    #[inline(always)]
    pub fn sift<'a, const LIST: bool>(
        &self,
        probe: &Probe,
        tests: Option<&Tests>,
        Lanes { hits, doubts }: &'a mut Lanes,
    ) -> Result<(usize, &'a mut [u32], &'a [u32])> {
        grow(doubts, self.count + 2 * WIDEST)?;
        grow(hits, if LIST { doubts.len() } else { 0 })?;
        let sift = if LIST { &self.kernels.list } else { &self.kernels.count };
        let [sure, mut in_doubt] = sift[usize::from(tests.is_some())](
            (&self.table, self.count),
            probe,
            tests.unwrap_or(&Tests::NONE),
            [hits, doubts],
        );
        // A probe that trusts nothing lets the padding through too.
        while doubts[..in_doubt].last().is_some_and(|&lane| lane as usize >= self.count) {
            in_doubt -= 1;
        }
        Ok((sure, hits, &doubts[..in_doubt]))
    }

    /// One atom's images keep their order.
    pub fn sort_by_atom(&mut self) -> Result<()> {
        let (columns, count) = (self.table.columns(), self.count);
        let ranks = &columns[3][..count];
        if ranks.is_sorted() {
            return Ok(());
        }
        self.spare.make_room(count + WIDEST)?;
        self.order.iter_mut().try_for_each(|order| grow(order, count))?;
        let order = stable_order(ranks, self.order.each_mut().map(|order| &mut order[..count]));
        let sorted = self.spare.columns_mut();
        for (lane, &from) in order.iter().enumerate() {
            for column in 0..6 {
                sorted[column][lane] = columns[column][from as u32 as usize];
            }
        }
        std::mem::swap(&mut self.table, &mut self.spare);
        self.pad();
        Ok(())
    }
}

/// The low halves of the result are the lanes, in the order of their atoms.
fn stable_order<'a>(ranks: &[u32], [mut order, mut spare]: [&'a mut [u64]; 2]) -> &'a [u64] {
    let atoms = || ranks.iter().map(|rank| rank / 4);
    let (lowest, highest) = atoms().fold((u32::MAX, 0), |(lo, hi), at| (lo.min(at), hi.max(at)));
    for (lane, (entry, atom)) in order.iter_mut().zip(atoms()).enumerate() {
        *entry = u64::from(atom - lowest) << 32 | lane as u64;
    }
    if order.len() < FEW {
        order.sort_unstable();
        return order;
    }
    let bits = u32::BITS - (highest - lowest).leading_zeros();
    let passes = bits.div_ceil(DIGIT_BITS.min(order.len().ilog2() + 1));
    for pass in 0..passes {
        let width = bits.div_ceil(passes);
        let mask = ((1 << width) - 1) % (1 << DIGIT_BITS);
        let digit = |entry: u64| (entry >> (32 + pass * width)) as usize & mask;
        let mut next = [0u16; 1 << DIGIT_BITS];
        order.iter().for_each(|&entry| next[digit(entry)] += 1);
        next[..=mask].iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
        for &entry in &*order {
            spare[usize::from(next[digit(entry)])] = entry;
            next[digit(entry)] += 1;
        }
        std::mem::swap(&mut order, &mut spare);
    }
    order
}
