//! A cheap float32 test that settles nearly every candidate, and knows when it has not.
//!
//! With a centre `c` and a candidate `u` in cutoffs from a nearby origin, the margin
//! `|u|² + |c|² - 1 - 2 u·c` is negative for a pair. Its rounding, that of `u` and `c`, and that of
//! the exact test come to less than `2⁻¹⁹ (|u|² + |c|² + 1)`, plus the float64 rounding of any
//! shift. A candidate with a margin inside that bound is left to the exact test.

use once_cell::sync::Lazy;

use crate::geometry::{Real, Shift, Vec3, pair_delta};

const TOLERANCE: f32 = 1.0 / (1 << 19) as f32;
const FAR: f32 = 1e30;
/// Candidates judged at a time.
pub(super) const ROUND: usize = 256;

/// A point relative to the origin, in cutoffs.
#[derive(Clone, Copy)]
pub(super) struct Local {
    at: Vec3<f32>,
    /// The rounding that its shift adds, in units of the tolerance.
    slack: f32,
}

impl Local {
    #[inline(always)]
    pub fn new<T: Real>(
        origin: Vec3<T>,
        position: Vec3<T>,
        shift: Shift,
        cell: &[Vec3; 3],
        per_cutoff: T,
    ) -> Self {
        let at = (pair_delta(origin, position, shift, cell) * per_cutoff).map(|x| x.into() as f32);
        if shift == Shift::ZERO {
            return Self { at, slack: 0.0 };
        }
        let [x, y, z] = shift.unpack().map(f64::from).abs().times(&cell.map(Vec3::abs)).0;
        Self { at, slack: ((x + y + z) * per_cutoff.into()) as f32 / (1 << 28) as f32 }
    }
}

/// Up to 32 centres.
#[derive(Default)]
pub(super) struct Centres {
    terms: Vec<[f32; 4]>,
    scale: f32,
}

impl Centres {
    pub fn load(&mut self, centres: impl Iterator<Item = Local>) {
        self.terms.clear();
        self.scale = 0.0;
        for Local { at, slack } in centres {
            let (square, [x, y, z]) = (at.dot(at), (at * -2.0).0);
            self.terms.push([x, y, z, square - 1.0]);
            self.scale = self.scale.max(if square + slack < FAR { square + slack } else { FAR });
        }
    }
}

/// A round of candidates, one to a lane.
#[repr(align(64))]
pub(super) struct Lanes {
    at: [[f32; ROUND]; 3],
    slack: [f32; ROUND],
    /// The centres that each candidate may pair with; once judged, those within the cutoff.
    pub masks: [u32; ROUND],
    /// Non-zero where the verdict could not be trusted, and the mask is left as it was.
    pub doubtful: [u32; ROUND],
}

impl Lanes {
    pub const EMPTY: Self = Self {
        at: [[0.0; ROUND]; 3],
        slack: [0.0; ROUND],
        masks: [0; ROUND],
        doubtful: [0; ROUND],
    };

    #[inline(always)]
    pub fn set(&mut self, lane: usize, Local { at, slack }: Local, allowed: u32) {
        [self.at[0][lane], self.at[1][lane], self.at[2][lane]] = at.0;
        (self.slack[lane], self.masks[lane]) = (slack, allowed);
    }
}

/// Judges the first `count` lanes, and returns whether any may be doubtful.
///
/// Written over whole arrays, so that the compiler vectorises it for each instruction set. `LANES`
/// is as many as that set's registers hold without spilling.
#[inline(always)]
fn judge<const LANES: usize, const FUSED: bool>(
    centres: &Centres,
    lanes: &mut Lanes,
    count: usize,
) -> bool {
    let mul_add = |a: f32, b: f32, c: f32| if FUSED { a.mul_add(b, c) } else { a * b + c };
    let mut any_doubt = 0;
    for block in 0..count.min(ROUND).div_ceil(LANES) {
        let part = |column: &[f32; ROUND]| column.as_chunks::<LANES>().0[block];
        let (x, y, z, slack) =
            (part(&lanes.at[0]), part(&lanes.at[1]), part(&lanes.at[2]), part(&lanes.slack));
        let (mut square, mut closest, mut hits) = ([0.0; LANES], [FAR; LANES], [0u32; LANES]);
        for l in 0..LANES {
            square[l] = mul_add(x[l], x[l], mul_add(y[l], y[l], z[l] * z[l]));
        }
        for &[cx, cy, cz, cw] in centres.terms.iter().rev() {
            for l in 0..LANES {
                let margin =
                    mul_add(cx, x[l], mul_add(cy, y[l], mul_add(cz, z[l], cw + square[l])));
                hits[l] = hits[l] << 1 | margin.to_bits() >> 31;
                closest[l] = if margin.abs() < closest[l] { margin.abs() } else { closest[l] };
            }
        }
        let masks = &mut lanes.masks.as_chunks_mut::<LANES>().0[block];
        let doubtful = &mut lanes.doubtful.as_chunks_mut::<LANES>().0[block];
        for l in 0..LANES {
            let scale = centres.scale + square[l] + slack[l] + 1.0;
            doubtful[l] =
                if (scale < FAR) & (closest[l] > TOLERANCE * scale) { 0 } else { u32::MAX };
            masks[l] &= hits[l] | doubtful[l];
            any_doubt |= doubtful[l];
        }
    }
    any_doubt != 0
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn judge_avx2(centres: &Centres, lanes: &mut Lanes, count: usize) -> bool {
    judge::<8, true>(centres, lanes, count)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,fma")]
fn judge_avx512(centres: &Centres, lanes: &mut Lanes, count: usize) -> bool {
    judge::<16, true>(centres, lanes, count)
}

type Judge = fn(&Centres, &mut Lanes, usize) -> bool;

/// The widest version that this processor has. Torch's own `ATEN_CPU_CAPABILITY` caps it.
pub(super) static JUDGE: Lazy<Judge> = Lazy::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        let cap = std::env::var("ATEN_CPU_CAPABILITY").unwrap_or_default();
        let fused = cap != "default" && is_x86_feature_detected!("fma");
        if fused && cap != "avx2" && is_x86_feature_detected!("avx512f") {
            // SAFETY: its features were just detected.
            return |centres, lanes, count| unsafe { judge_avx512(centres, lanes, count) };
        }
        if fused && is_x86_feature_detected!("avx2") {
            // SAFETY: its features were just detected.
            return |centres, lanes, count| unsafe { judge_avx2(centres, lanes, count) };
        }
    }
    judge::<8, { cfg!(target_arch = "aarch64") }>
});
