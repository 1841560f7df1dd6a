//! The few vector operations that the filter needs.

#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

use std::array::from_fn;

/// The most lanes that any vector has.
pub(in crate::cpu) const WIDEST: usize = 16;

/// An instruction set. A value of it is proof that the processor has it.
///
/// A lane is a float32 or a word. A mask has a bit for each lane. Loads and stores take the front
/// of a slice, which must have room for a whole vector.
pub(super) trait Simd: Copy {
    type Vector: Copy;
    const LANES: usize;

    fn splat_word(self, word: u32) -> Self::Vector;
    fn load(self, words: &[u32]) -> Self::Vector;
    /// `values - origin`, rounded to float32.
    fn load_from(self, values: &[f64], origin: f64) -> Self::Vector;
    fn store(self, vector: Self::Vector, out: &mut [u32]);
    /// Stores the lanes in `mask` side by side, and anything behind them.
    fn store_kept(self, vector: Self::Vector, mask: u32, out: &mut [u32]);
    /// The same for the lanes' numbers, counted from `first`. Returns how many there are.
    fn store_lanes(self, first: u32, mask: u32, out: &mut [u32]) -> usize;

    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Fused or not.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `|a| - b` where that is positive, and otherwise zero.
    fn excess(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// False for NaN.
    fn less(self, a: Self::Vector, b: Self::Vector) -> u32;
    /// Wrapping.
    fn add_words(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Signed.
    fn less_words(self, a: Self::Vector, b: Self::Vector) -> u32;
    /// Where the words have no bit in common.
    fn disjoint(self, a: Self::Vector, b: Self::Vector) -> u32;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        self.splat_word(value.to_bits())
    }

    #[inline(always)]
    fn count(self, mask: u32) -> usize {
        mask.count_ones() as usize
    }
}

/// The places of each byte's set bits, lowest first.
static SET_BITS: [[u32; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0usize);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u32;
        }
        entry += 1;
    }
    table
};

/// Arrays, which the compiler vectorises for whatever the target always has.
#[derive(Clone, Copy)]
pub(super) struct Portable;

#[inline(always)]
fn mask_of(test: impl Fn(usize) -> bool) -> u32 {
    (0..4).fold(0, |mask, lane| mask | u32::from(test(lane)) << lane)
}

impl Simd for Portable {
    type Vector = [f32; 4];
    const LANES: usize = 4;

    #[inline(always)]
    fn splat_word(self, word: u32) -> [f32; 4] {
        [f32::from_bits(word); 4]
    }
    #[inline(always)]
    fn load(self, words: &[u32]) -> [f32; 4] {
        let words = &words[..4];
        from_fn(|lane| f32::from_bits(words[lane]))
    }
    #[inline(always)]
    fn load_from(self, values: &[f64], origin: f64) -> [f32; 4] {
        let values = &values[..4];
        from_fn(|lane| (values[lane] - origin) as f32)
    }
    #[inline(always)]
    fn store(self, vector: [f32; 4], out: &mut [u32]) {
        out[..4].copy_from_slice(&vector.map(f32::to_bits));
    }
    #[inline(always)]
    fn store_kept(self, vector: [f32; 4], mask: u32, out: &mut [u32]) {
        let lanes = &SET_BITS[mask as usize % 16];
        self.store(from_fn(|at| vector[lanes[at] as usize % 4]), out);
    }
    #[inline(always)]
    fn store_lanes(self, first: u32, mask: u32, out: &mut [u32]) -> usize {
        let lanes = &SET_BITS[mask as usize % 16];
        out[..4].copy_from_slice(&from_fn::<_, 4, _>(|at| first + lanes[at]));
        self.count(mask)
    }
    #[inline(always)]
    fn sub(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| a[lane] - b[lane])
    }
    #[inline(always)]
    fn mul(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| a[lane] * b[lane])
    }
    #[inline(always)]
    fn mul_add(self, a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| a[lane] * b[lane] + c[lane])
    }
    #[inline(always)]
    fn excess(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| a[lane].abs() - b[lane]).map(|over| if over > 0.0 { over } else { 0.0 })
    }
    #[inline(always)]
    fn less(self, a: [f32; 4], b: [f32; 4]) -> u32 {
        mask_of(|lane| a[lane] < b[lane])
    }
    #[inline(always)]
    fn add_words(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        from_fn(|lane| f32::from_bits(a[lane].to_bits().wrapping_add(b[lane].to_bits())))
    }
    #[inline(always)]
    fn less_words(self, a: [f32; 4], b: [f32; 4]) -> u32 {
        mask_of(|lane| (a[lane].to_bits() as i32) < b[lane].to_bits() as i32)
    }
    #[inline(always)]
    fn disjoint(self, a: [f32; 4], b: [f32; 4]) -> u32 {
        mask_of(|lane| a[lane].to_bits() & b[lane].to_bits() == 0)
    }
    /// Not every target can count bits in one instruction.
    #[inline(always)]
    fn count(self, mask: u32) -> usize {
        [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4][mask as usize % 16]
    }
}
