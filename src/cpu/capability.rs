//! Which instructions may be used. Torch's own `ATEN_CPU_CAPABILITY` caps them.

#[cfg(target_arch = "x86_64")]
pub(super) mod x86 {
    use once_cell::sync::Lazy;

    fn is_capped_at(level: &str) -> bool {
        std::env::var("ATEN_CPU_CAPABILITY").is_ok_and(|cap| cap == level)
    }

    /// With FMA and POPCNT.
    pub static AVX2: Lazy<bool> = Lazy::new(|| {
        !is_capped_at("default")
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("popcnt")
    });

    /// AVX-512F, and all that [`AVX2`] has.
    pub static AVX512: Lazy<bool> =
        Lazy::new(|| *AVX2 && !is_capped_at("avx2") && is_x86_feature_detected!("avx512f"));
}

/// Lets the compiler use AVX2, where the processor has it, in all that `work` inlines. `work`
/// must be `#[inline(always)]` itself. No result changes, as Rust never fuses or reorders floats.
#[inline(always)]
pub(super) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if *x86::AVX2 {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the features were detected.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// The same with AVX-512, for long loops of whole vectors. Others gain nothing from it.
#[inline(always)]
pub(super) fn widely_vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if *x86::AVX512 {
        #[target_feature(enable = "avx512f,popcnt")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the features were detected.
        return unsafe { with_avx512(work) };
    }
    vectorised(work)
}
