//! The filter's vector operations in AVX2 and AVX-512.

use std::arch::x86_64::*;

use super::{SET_BITS, Simd};

#[derive(Clone, Copy)]
pub(in crate::cpu::filter) struct Avx2(());

impl Avx2 {
    #[target_feature(enable = "avx2,fma")]
    pub fn new() -> Self {
        Self(())
    }
}

impl Simd for Avx2 {
    type Vector = __m256;
    const LANES: usize = 8;

    #[inline(always)]
    fn splat_word(self, word: u32) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_castsi256_ps(_mm256_set1_epi32(word as i32)) }
    }
    #[inline(always)]
    fn load(self, words: &[u32]) -> __m256 {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        unsafe { _mm256_loadu_ps(words[..8].as_ptr().cast()) }
    }
    #[inline(always)]
    fn load_from(self, values: &[f64], origin: f64) -> __m256 {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        unsafe {
            let (values, origin) = (values[..8].as_ptr(), _mm256_set1_pd(origin));
            let low = _mm256_cvtpd_ps(_mm256_sub_pd(_mm256_loadu_pd(values), origin));
            let high = _mm256_cvtpd_ps(_mm256_sub_pd(_mm256_loadu_pd(values.add(4)), origin));
            _mm256_set_m128(high, low)
        }
    }
    #[inline(always)]
    fn store(self, vector: __m256, out: &mut [u32]) {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        unsafe { _mm256_storeu_ps(out[..8].as_mut_ptr().cast(), vector) }
    }
    #[inline(always)]
    fn store_kept(self, vector: __m256, mask: u32, out: &mut [u32]) {
        // SAFETY: `self` proves the features.
        let kept = unsafe {
            let lanes = self.load(&SET_BITS[mask as usize % 256]);
            _mm256_permutevar8x32_ps(vector, _mm256_castps_si256(lanes))
        };
        self.store(kept, out);
    }
    #[inline(always)]
    fn store_lanes(self, first: u32, mask: u32, out: &mut [u32]) -> usize {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        let kept = unsafe { _mm256_loadu_ps(SET_BITS[mask as usize % 256].as_ptr().cast()) };
        self.store(self.add_words(kept, self.splat_word(first)), out);
        self.count(mask)
    }
    #[inline(always)]
    fn sub(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_sub_ps(a, b) }
    }
    #[inline(always)]
    fn mul(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_mul_ps(a, b) }
    }
    #[inline(always)]
    fn mul_add(self, a: __m256, b: __m256, c: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_fmadd_ps(a, b, c) }
    }
    #[inline(always)]
    fn excess(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe {
            let size = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
            _mm256_max_ps(_mm256_sub_ps(size, b), _mm256_setzero_ps())
        }
    }
    #[inline(always)]
    fn less(self, a: __m256, b: __m256) -> u32 {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(a, b)) as u32 }
    }
    #[inline(always)]
    fn add_words(self, a: __m256, b: __m256) -> __m256 {
        // SAFETY: `self` proves the features.
        unsafe {
            _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)))
        }
    }
    #[inline(always)]
    fn disjoint(self, a: __m256, b: __m256) -> u32 {
        // SAFETY: `self` proves the features.
        unsafe {
            let common = _mm256_castps_si256(_mm256_and_ps(a, b));
            let is_zero = _mm256_cmpeq_epi32(common, _mm256_setzero_si256());
            _mm256_movemask_ps(_mm256_castsi256_ps(is_zero)) as u32
        }
    }
    #[inline(always)]
    fn less_words(self, a: __m256, b: __m256) -> u32 {
        // SAFETY: `self` proves the features.
        unsafe {
            let less = _mm256_cmpgt_epi32(_mm256_castps_si256(b), _mm256_castps_si256(a));
            _mm256_movemask_ps(_mm256_castsi256_ps(less)) as u32
        }
    }
}

#[derive(Clone, Copy)]
pub(in crate::cpu::filter) struct Avx512(());

impl Avx512 {
    #[target_feature(enable = "avx512f")]
    pub fn new() -> Self {
        Self(())
    }
}

impl Simd for Avx512 {
    type Vector = __m512;
    const LANES: usize = 16;

    #[inline(always)]
    fn splat_word(self, word: u32) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_castsi512_ps(_mm512_set1_epi32(word as i32)) }
    }
    #[inline(always)]
    fn load(self, words: &[u32]) -> __m512 {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        unsafe { _mm512_loadu_ps(words[..16].as_ptr().cast()) }
    }
    #[inline(always)]
    fn load_from(self, values: &[f64], origin: f64) -> __m512 {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        unsafe {
            let (values, origin) = (values[..16].as_ptr(), _mm512_set1_pd(origin));
            let low = _mm512_cvtpd_ps(_mm512_sub_pd(_mm512_loadu_pd(values), origin));
            let high = _mm512_cvtpd_ps(_mm512_sub_pd(_mm512_loadu_pd(values.add(8)), origin));
            let low = _mm512_castpd256_pd512(_mm256_castps_pd(low));
            _mm512_castpd_ps(_mm512_insertf64x4::<1>(low, _mm256_castps_pd(high)))
        }
    }
    #[inline(always)]
    fn store(self, vector: __m512, out: &mut [u32]) {
        // SAFETY: `self` proves the features, and the slice holds a whole vector.
        unsafe { _mm512_storeu_ps(out[..16].as_mut_ptr().cast(), vector) }
    }
    #[inline(always)]
    fn store_kept(self, vector: __m512, mask: u32, out: &mut [u32]) {
        // SAFETY: `self` proves the features.
        let kept = unsafe { _mm512_mask_compress_ps(vector, mask as u16, vector) };
        self.store(kept, out);
    }
    #[inline(always)]
    fn store_lanes(self, first: u32, mask: u32, out: &mut [u32]) -> usize {
        // SAFETY: `self` proves the features.
        let kept = unsafe {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            _mm512_castsi512_ps(_mm512_mask_compress_epi32(lanes, mask as u16, lanes))
        };
        self.store(self.add_words(kept, self.splat_word(first)), out);
        self.count(mask)
    }
    #[inline(always)]
    fn sub(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_sub_ps(a, b) }
    }
    #[inline(always)]
    fn mul(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_mul_ps(a, b) }
    }
    #[inline(always)]
    fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_fmadd_ps(a, b, c) }
    }
    #[inline(always)]
    fn excess(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_max_ps(_mm512_sub_ps(_mm512_abs_ps(a), b), _mm512_setzero_ps()) }
    }
    #[inline(always)]
    fn less(self, a: __m512, b: __m512) -> u32 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b).into() }
    }
    #[inline(always)]
    fn add_words(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: `self` proves the features.
        unsafe {
            _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)))
        }
    }
    #[inline(always)]
    fn disjoint(self, a: __m512, b: __m512) -> u32 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_testn_epi32_mask(_mm512_castps_si512(a), _mm512_castps_si512(b)).into() }
    }
    #[inline(always)]
    fn less_words(self, a: __m512, b: __m512) -> u32 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cmplt_epi32_mask(_mm512_castps_si512(a), _mm512_castps_si512(b)).into() }
    }
}
