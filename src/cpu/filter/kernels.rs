//! The filter's loops, compiled for each instruction set.
//!
//! No closure handles a vector, since it would be compiled without the set's features.

use std::ops::Range;

use once_cell::sync::Lazy;

use super::simd::{Portable, Simd, WIDEST};
use super::table::{Cursor, Table};
use super::{Cloud, Frame, Probe, Tests, rank};
use crate::cpu::binning::Run;
use crate::geometry::Vec3;

static LANE_RANKS: [u32; WIDEST] = [0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60];

type Sift = fn((&Table, usize), &Probe, &Tests, [&mut [u32]; 2]) -> [usize; 2];
type Scan = fn(&[Vec<f64>; 3], Range<usize>, (Vec3, f64), &mut [u32]) -> usize;

pub(in crate::cpu) struct Kernels {
    pub(super) gather: fn(&Cloud, &[Run], &Frame, &mut Cursor, &mut Table, usize) -> usize,
    /// Without tests, and with.
    pub(super) count: [Sift; 2],
    pub(super) list: [Sift; 2],
    pub scan: Scan,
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

/// Counts those of the first `candidates` of `table` that surely are pairs, and lists those in doubt.
/// Returns both numbers. With `LIST`, the sure ones are listed too.
#[inline(always)]
fn sift<'a, S: Simd, const LIST: bool, const TESTS: bool>(
    s: S,
    (table, candidates): (&'a Table, usize),
    probe: &Probe,
    tests: &Tests,
    [hits, doubts]: [&mut [u32]; 2],
) -> [usize; 2] {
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
    let (mut count, mut in_doubt, mut lane, tests) = (0, 0, 0, *tests);
    for (((xs, ys), zs), ranks) in xs.zip(ys).zip(zs).zip(ranks) {
        let (dx, dy, dz) = (s.sub(s.load(xs), x), s.sub(s.load(ys), y), s.sub(s.load(zs), z));
        let square = s.mul_add(dx, dx, s.mul_add(dy, dy, s.mul(dz, dz)));
        let skipped = s.less_words(s.add_words(s.load(ranks), bias), skipped_end);
        let mut near = (s.less(outer, square) | skipped) ^ ((1 << S::LANES) - 1);
        let mut sure = s.less(sure_start, square) & s.less(square, sure_end);
        if TESTS {
            for limit in [tests.by_type, tests.by_radii] {
                let Some((column, own)) = limit else { continue };
                let above = s.sub(s.load(&column[lane..]), s.splat(-own - probe.tolerance));
                let below = s.excess(above, s.splat(2.0 * probe.tolerance));
                near &= !s.less(s.mul(above, above), square);
                sure &= s.less(square, s.mul(below, below));
            }
            if let Some(group) = tests.group {
                sure &= !is_covered(s, group, lane);
            }
            if let Some([low, high]) = tests.excluded {
                sure &= !(is_covered(s, low, lane) & is_covered(s, high, lane));
            }
        }
        if near & !sure != 0 {
            in_doubt += s.store_lanes(lane as u32, near & !sure, &mut doubts[in_doubt..]);
        }
        let kept = near & sure;
        count +=
            if LIST { s.store_lanes(lane as u32, kept, &mut hits[count..]) } else { s.count(kept) };
        lane += S::LANES;
    }
    [count, in_doubt]
}

/// The lanes from `lane` on that have no bit but the centre's own.
#[inline(always)]
fn is_covered<S: Simd>(s: S, (column, own): (&[u32], u32), lane: usize) -> u32 {
    s.disjoint(s.load(&column[lane..]), s.splat_word(!own))
}

/// Lists those of `places` whose squared distance from `centre` may be at most `reach`, and returns
/// how many. The coordinates have a vector's worth of padding, and so has `hits`.
#[inline(always)]
fn scan<S: Simd>(
    s: S,
    [xs, ys, zs]: &[Vec<f64>; 3],
    places: Range<usize>,
    (Vec3([x, y, z]), reach): (Vec3, f64),
    hits: &mut [u32],
) -> usize {
    // The excess covers float32's rounding, and the least value its underflow.
    let (reach, mut count) = (s.splat((reach as f32 * (1.0 + 1e-6)).max(1e-30)), 0);
    for place in places.clone().step_by(S::LANES) {
        let (dx, dy) = (s.load_from(&xs[place..], x), s.load_from(&ys[place..], y));
        let dz = s.load_from(&zs[place..], z);
        let square = s.mul_add(dx, dx, s.mul_add(dy, dy, s.mul(dz, dz)));
        let near = !s.less(reach, square) & ((1 << S::LANES.min(places.end - place)) - 1);
        count += s.store_lanes(place as u32, near, &mut hits[count..]);
    }
    count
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
        fn sifting<const LIST: bool, const TESTS: bool>(
            table: (&Table, usize),
            probe: &Probe,
            tests: &Tests,
            lanes: [&mut [u32]; 2],
        ) -> [usize; 2] {
            sift::<_, LIST, TESTS>(<$simd>::new(), table, probe, tests, lanes)
        }
        #[target_feature(enable = $features)]
        fn scanning(
            coordinates: &[Vec<f64>; 3],
            places: Range<usize>,
            ball: (Vec3, f64),
            hits: &mut [u32],
        ) -> usize {
            scan(<$simd>::new(), coordinates, places, ball, hits)
        }
        Kernels {
            gather: |a, b, c, d, e, f| gathering(a, b, c, d, e, f),
            count: [
                |a, b, c, d| sifting::<false, false>(a, b, c, d),
                |a, b, c, d| sifting::<false, true>(a, b, c, d),
            ],
            list: [
                |a, b, c, d| sifting::<true, false>(a, b, c, d),
                |a, b, c, d| sifting::<true, true>(a, b, c, d),
            ],
            scan: |a, b, c, d| scanning(a, b, c, d),
        }
    }};
}

/// The widest that this processor has.
pub(in crate::cpu) static KERNELS: Lazy<Kernels> = Lazy::new(|| {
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
        count: [
            |a, b, c, d| sift::<_, false, false>(Portable, a, b, c, d),
            |a, b, c, d| sift::<_, false, true>(Portable, a, b, c, d),
        ],
        list: [
            |a, b, c, d| sift::<_, true, false>(Portable, a, b, c, d),
            |a, b, c, d| sift::<_, true, true>(Portable, a, b, c, d),
        ],
        scan: |a, b, c, d| scan(Portable, a, b, c, d),
    }
});
