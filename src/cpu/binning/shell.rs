//! The atoms around some bins, as runs of places.

use std::ops::Range;

use super::{Binned, System};
use crate::base::Result;
use crate::cpu::memory::reserve;
use crate::geometry::{Bin, Vec3};

/// With fewer, hardly any is out of range as a whole.
const MANY_IMAGES: usize = 1000;

/// One image of the atoms at some consecutive places.
pub(in crate::cpu) struct Run {
    pub image: Vec3<i32>,
    pub places: Range<u32>,
}

#[derive(Default)]
pub(in crate::cpu) struct Shell {
    pub runs: Vec<Run>,
    /// Where each run of the last shell started and ended. The next shell's are usually near.
    hints: [[usize; 2]; 27],
}

impl Shell {
    /// Finds every atom within reach of the bins from `first` to `last`, which differ only along
    /// the last axis. Each image of an atom comes once. Places before `first_place` are left out.
    /// `apart` bounds the distance from a centre to the system's atoms, before any shift.
    pub fn find<T>(
        &mut self,
        binned: &Binned<T>,
        system: &System,
        [first, last]: [Bin; 2],
        first_place: usize,
        apart: Option<f64>,
    ) -> Result<()> {
        let (mesh, grid) = (&system.mesh, binned.systems.grid(system));
        let laps = grid.lap_shifts();
        // Around a tiny cell, half of the box of images is out of range.
        let sphere = (apart.is_some() || mesh.shell_size() > MANY_IMAGES)
            .then(|| grid.laps_and_range(binned.systems.bin_width, apart));
        let (bins, start) = (&binned.bins[system.atoms.clone()], system.atoms.start);
        let along_z = mesh.around(2, first.along(2), last.along(2));
        let (lowest, lowest_bin) = (first_place - start, binned.bins[first_place].bits());
        self.runs.clear();
        for (x_step, (x_lap, x)) in mesh.beside(0, first.along(0)).enumerate() {
            for (y_step, (y_lap, y)) in mesh.beside(1, first.along(1)).enumerate() {
                let image = laps[0] * x_lap + laps[1] * y_lap;
                for (z_lap, [z_first, z_last]) in along_z.clone() {
                    if let Some((laps, range)) = &sphere
                        && let offset = Vec3([x_lap, y_lap, z_lap]).map(f64::from).times(laps)
                        && offset.dot(offset) > range * range
                    {
                        continue;
                    }
                    let [mut from, mut to] = [lowest, bins.len()];
                    if !mesh.is_one_bin() {
                        let hint =
                            9 * (z_lap.signum() + 1) as usize + 3 * x_step.min(2) + y_step.min(2);
                        let (hints, bin) = (&mut self.hints[hint], |z| Bin::new([x, y, z]).bits());
                        if bin(z_last) < lowest_bin {
                            continue;
                        }
                        from = count_below(bins, bin(z_first), hints[0]);
                        to = count_below(bins, bin(z_last) + 1, hints[1]);
                        *hints = [from, to];
                        from = from.max(lowest);
                    }
                    if from < to {
                        reserve(&mut self.runs, 1)?;
                        let places = (start + from) as u32..(start + to) as u32;
                        self.runs.push(Run { image: image + laps[2] * z_lap, places });
                    }
                }
            }
        }
        Ok(())
    }
}

/// Quickest if the answer is `hint`, or a little more.
#[inline(always)]
fn count_below(bins: &[Bin], bits: u64, hint: usize) -> usize {
    let is_below = |bin: &Bin| bin.bits() < bits;
    let start = hint.saturating_sub(1);
    match bins.get(start..).and_then(<[Bin]>::first_chunk::<64>) {
        Some(near) if is_below(&near[0]) && !is_below(&near[63]) => {
            // Two rounds of independent comparisons wait less than six dependent ones.
            let eighth = 8 * (1..8).filter(|&at| is_below(&near[8 * at])).count();
            start + eighth + near[eighth..eighth + 8].iter().filter(|bin| is_below(bin)).count()
        }
        _ => bins.partition_point(is_below),
    }
}
