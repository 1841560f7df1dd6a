//! The filter's two loops, compiled for each instruction set.
//!
//! No closure handles a vector, since it would be compiled without the set's features.

use once_cell::sync::Lazy;

use super::simd::{Portable, Simd, WIDEST};
use super::table::{Cursor, Table};
use super::{Cloud, Frame, Probe, rank};
use crate::cpu::binning::Run;

static LANE_RANKS: [u32; WIDEST] = [0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60];

type Sift = fn(&Table, usize, &Probe, &mut [u32]) -> (usize, bool);

pub(super) struct Kernels {
    pub gather: fn(&Cloud, &[Run], &Frame, &mut Cursor, &mut Table, usize) -> usize,
    pub count: Sift,
    pub list: Sift,
}

/// Copies to `table` the atoms within a cutoff of the frame's box, and returns how many. It stops
/// early once it has `enough`.
#[inline(always)]
fn gather<S: Simd>(
    s: S,
    cloud: &Cloud,
    runs: &[Run],
    frame: &Frame,
    cursor: &mut Cursor,
    table: &mut Table,
    enough: usize,
) -> usize {
    let [xs, ys, zs, ranks, places, run_numbers] = table.columns_mut();
    let (scale, outer, mut count) = (s.splat(frame.per_cutoff), s.splat(frame.outer()), 0);
    let ([x, y, z], length) = (&cloud.coordinates, cloud.ranks.len());
    let coordinates = [&x[..length], &y[..length], &z[..length]];
    let mut taken = cursor.taken;
    for (number, run) in runs.iter().enumerate().skip(cursor.run) {
        let (origin, sign) = (frame.origin_for(run.image), s.splat_word(rank(0, run.image)));
        let (start, end) = (run.places.start as usize, run.places.end as usize);
        let mut place = start + std::mem::take(&mut taken);
        while place < end {
            if count >= enough {
                *cursor = Cursor { run: number, taken: place - start };
                return count;
            }
            let (mut at, mut square) = ([scale; 3], s.splat(0.0));
            for axis in 0..3 {
                at[axis] = s.mul(s.load_from(&coordinates[axis][place..], origin.0[axis]), scale);
                let off_middle = s.sub(at[axis], s.splat(frame.middle.0[axis]));
                let outside = s.excess(off_middle, s.splat(frame.half_size.0[axis]));
                square = s.mul_add(outside, outside, square);
            }
            let kept = !s.less(outer, square) & ((1 << S::LANES.min(end - place)) - 1);
            s.store_kept(at[0], kept, &mut xs[count..]);
            s.store_kept(at[1], kept, &mut ys[count..]);
            s.store_kept(at[2], kept, &mut zs[count..]);
            let unshifted = if frame.by_place {
                s.add_words(s.splat_word(4 * place as u32), s.load(&LANE_RANKS))
            } else {
                s.load(&cloud.ranks[place..])
            };
            let rank = s.add_words(unshifted, sign);
            s.store_kept(rank, kept, &mut ranks[count..]);
            s.store(s.splat_word(number as u32), &mut run_numbers[count..]);
            count += s.store_lanes(place as u32, kept, &mut places[count..]);
            place += S::LANES;
        }
    }
    *cursor = Cursor { run: runs.len(), taken: 0 };
    count
}

/// Counts the first `candidates` of `table` that may be pairs, and says whether they surely are.
/// With `LIST`, their lanes go in `hits`.
#[inline(always)]
fn sift<'a, S: Simd, const LIST: bool>(
    s: S,
    table: &'a Table,
    candidates: usize,
    probe: &Probe,
    hits: &mut [u32],
) -> (usize, bool) {
    let lanes = candidates.next_multiple_of(S::LANES);
    let [xs, ys, zs, ranks, ..] = table.columns();
    let vectors = |words: &'a [u32]| words[..lanes].chunks_exact(S::LANES);
    let (xs, ys, zs, ranks) = (vectors(xs), vectors(ys), vectors(zs), vectors(ranks));
    let [x, y, z] = probe.at.0;
    let (x, y, z, outer) = (s.splat(x), s.splat(y), s.splat(z), s.splat(probe.outer));
    let (sure_start, sure_end) = (s.splat(probe.sure[0]), s.splat(probe.sure[1]));
    // Moves the skipped ranks to the very bottom of the signed integers.
    let bias = (1u32 << 31).wrapping_sub(probe.skipped.start);
    let (bias, skipped_end) =
        (s.splat_word(bias), s.splat_word(probe.skipped.end.wrapping_add(bias)));
    let (mut count, mut doubts, mut lane) = (0, 0, 0);
    for (((xs, ys), zs), ranks) in xs.zip(ys).zip(zs).zip(ranks) {
        let (dx, dy, dz) = (s.sub(s.load(xs), x), s.sub(s.load(ys), y), s.sub(s.load(zs), z));
        let square = s.mul_add(dx, dx, s.mul_add(dy, dy, s.mul(dz, dz)));
        let skipped = s.less_words(s.add_words(s.load(ranks), bias), skipped_end);
        let near = (s.less(outer, square) | skipped) ^ ((1 << S::LANES) - 1);
        doubts |= near & !(s.less(sure_start, square) & s.less(square, sure_end));
        count += if LIST { s.store_lanes(lane, near, &mut hits[count..]) } else { s.count(near) };
        lane += S::LANES as u32;
    }
    (count, doubts == 0)
}

/// The kernels for one `Simd`, whose constructor must be safe with these features.
#[cfg(target_arch = "x86_64")]
macro_rules! kernels_with {
    ($simd:ty, $features:literal) => {{
        #[target_feature(enable = $features)]
        fn gathering(
            cloud: &Cloud,
            runs: &[Run],
            frame: &Frame,
            cursor: &mut Cursor,
            table: &mut Table,
            enough: usize,
        ) -> usize {
            gather(<$simd>::new(), cloud, runs, frame, cursor, table, enough)
        }
        #[target_feature(enable = $features)]
        fn sifting<const LIST: bool>(
            table: &Table,
            candidates: usize,
            probe: &Probe,
            hits: &mut [u32],
        ) -> (usize, bool) {
            sift::<_, LIST>(<$simd>::new(), table, candidates, probe, hits)
        }
        Kernels {
            gather: |a, b, c, d, e, f| gathering(a, b, c, d, e, f),
            count: |a, b, c, d| sifting::<false>(a, b, c, d),
            list: |a, b, c, d| sifting::<true>(a, b, c, d),
        }
    }};
}

/// The widest that this processor has.
pub(super) static KERNELS: Lazy<Kernels> = Lazy::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        use super::simd::x86::{Avx2, Avx512};
        use crate::cpu::capability::x86::{AVX2, AVX512};
        if *AVX512 {
            // SAFETY: these features were just detected.
            return unsafe { kernels_with!(Avx512, "avx512f,avx2,fma,popcnt") };
        }
        if *AVX2 {
            // SAFETY: these features were just detected.
            return unsafe { kernels_with!(Avx2, "avx2,fma,popcnt") };
        }
    }
    Kernels {
        gather: |a, b, c, d, e, f| gather(Portable, a, b, c, d, e, f),
        count: |a, b, c, d| sift::<_, false>(Portable, a, b, c, d),
        list: |a, b, c, d| sift::<_, true>(Portable, a, b, c, d),
    }
});
