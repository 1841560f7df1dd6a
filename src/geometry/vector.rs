//! Three-vectors, and lattice shifts packed into one integer.

use std::ops::{Add, Mul, Sub};

/// Has the layout of one row of an `[n, 3]` tensor.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Vec3<T = f64>(pub [T; 3]);

impl<T: Copy> Vec3<T> {
    #[inline(always)]
    pub fn map<U>(self, f: impl Fn(T) -> U) -> Vec3<U> {
        Vec3([f(self.0[0]), f(self.0[1]), f(self.0[2])])
    }

    #[inline(always)]
    fn zip(self, other: Self, f: impl Fn(T, T) -> T) -> Self {
        Self([f(self.0[0], other.0[0]), f(self.0[1], other.0[1]), f(self.0[2], other.0[2])])
    }
}

impl<T: Copy + Add<Output = T> + Mul<Output = T>> Vec3<T> {
    #[inline(always)]
    pub fn dot(self, other: Self) -> T {
        let [x, y, z] = self.zip(other, T::mul).0;
        x + y + z
    }
}

impl Vec3 {
    pub const AXES: [Self; 3] =
        [Self([1.0, 0.0, 0.0]), Self([0.0, 1.0, 0.0]), Self([0.0, 0.0, 1.0])];

    pub fn cross(self, other: Self) -> Self {
        let ([x, y, z], [u, v, w]) = (self.0, other.0);
        Self([y * w - z * v, z * u - x * w, x * v - y * u])
    }

    pub fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    pub fn unit(self) -> Self {
        self * (1.0 / self.length())
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.map(f64::abs)
    }

    pub fn max_abs(self) -> f64 {
        self.abs().0.into_iter().fold(0.0, f64::max)
    }

    pub fn is_finite(self) -> bool {
        self.0.iter().all(|value| value.is_finite())
    }

    /// `self @ rows`.
    #[inline(always)]
    pub fn times(self, rows: &[Self; 3]) -> Self {
        rows[0] * self.0[0] + rows[1] * self.0[1] + rows[2] * self.0[2]
    }
}

impl<T: Copy + Add<Output = T>> Add for Vec3<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, T::add)
    }
}

impl<T: Copy + Sub<Output = T>> Sub for Vec3<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, T::sub)
    }
}

impl<T: Copy + Mul<Output = T>> Mul<T> for Vec3<T> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: T) -> Self {
        self.map(|value| value * factor)
    }
}

pub(super) const DIGIT_BITS: u32 = 21;

/// Three signed 21-bit digits, so shifts add as integers and compare lexicographically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shift(i64);

impl Shift {
    pub const ZERO: Self = Self(0);

    #[inline(always)]
    pub fn pack(shift: Vec3<i32>) -> Self {
        let [x, y, z] = shift.map(i64::from).0;
        Self((x << (2 * DIGIT_BITS)) + (y << DIGIT_BITS) + z)
    }

    /// `None` if a component is too large for its digit.
    #[inline(always)]
    pub fn checked(shift: Vec3<i32>) -> Option<Self> {
        let fits = |times: &i32| times.unsigned_abs() < 1 << (DIGIT_BITS - 1);
        shift.0.iter().all(fits).then(|| Self::pack(shift))
    }

    #[inline(always)]
    pub fn unpack(self) -> Vec3<i32> {
        const HALF: i32 = 1 << (DIGIT_BITS - 1);
        let biased = self.0.wrapping_add(Self::pack(Vec3([HALF; 3])).0);
        Vec3([2, 1, 0]).map(|digit| (biased >> (digit * DIGIT_BITS)) as i32 & (2 * HALF - 1))
            - Vec3([HALF; 3])
    }
}

impl Add for Shift {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Shift {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<i32> for Shift {
    type Output = Self;
    fn mul(self, times: i32) -> Self {
        Self(self.0 * i64::from(times))
    }
}
