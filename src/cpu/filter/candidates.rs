//! The images of atoms that lie near a tile, one to a lane.

use super::kernels::{KERNELS, Kernels};
use super::simd::WIDEST;
use super::table::{Cursor, Table};
use super::{Cloud, Frame, Probe};
use crate::base::Result;
use crate::cpu::binning::Run;
use crate::cpu::memory::grow;
use crate::geometry::Vec3;

/// The most candidates that are held at a time. Sorting counts them in sixteen bits.
const ROUND: usize = 1 << 15;
/// Fewer candidates than this are sorted by comparison, and more by digits.
const FEW: usize = 48;
const DIGIT_BITS: u32 = 9;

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

    /// Gives a lane's squared distance from the probe's centre, as the filter measures it.
    #[inline(always)]
    pub fn squares(&self, probe: &Probe) -> impl Fn(u32) -> f32 {
        let ([xs, ys, zs, ..], centre) = (self.table.columns(), probe.at);
        move |lane| {
            let at = Vec3([xs, ys, zs]).map(|column| f32::from_bits(column[lane as usize]));
            (at - centre).dot(at - centre)
        }
    }

    /// The number of pairs, if there is no doubt about it.
    #[inline(always)]
    pub fn count_pairs(&self, probe: &Probe) -> Option<usize> {
        let (count, is_sure) = (self.kernels.count)(&self.table, self.count, probe, &mut []);
        is_sure.then_some(count)
    }

    /// The lanes that may be pairs, in order, and whether they all surely are.
    #[inline(always)]
    pub fn list<'a>(
        &self,
        probe: &Probe,
        lanes: &'a mut Vec<u32>,
    ) -> Result<(&'a mut [u32], bool)> {
        grow(lanes, self.count + 2 * WIDEST)?;
        let (mut count, is_sure) = (self.kernels.list)(&self.table, self.count, probe, lanes);
        if !is_sure {
            // A probe that trusts nothing lets the padding through too.
            count = lanes[..count].partition_point(|&lane| (lane as usize) < self.count);
        }
        Ok((&mut lanes[..count], is_sure))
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
