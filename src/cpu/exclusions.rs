//! The excluded pairs, by atom.

use super::memory::filled;
use super::parallel::{for_each, map, ranges, split};
use crate::base::{Fault, FaultKind, Result};
use crate::geometry::{Shift, Vec3};
use crate::request::{Request, host_rows};

/// A row up to this long is read from end to end. Only longer ones are sorted.
const SHORT_ROW: usize = 16;
/// Every task reads all the exclusions, so there are few tasks, and none for few exclusions.
const LEAST_SHARE: usize = 8192;

/// The other atom, and the shift to it. That is zero when the exclusions take every image.
type Partner = (u32, Shift);

pub(super) struct Exclusions {
    /// Each task's atoms, which are `step` many.
    shares: Vec<Share>,
    step: usize,
    has_shifts: bool,
}

#[derive(Default)]
struct Share {
    /// Where each atom's partners start, and then where the last one's end.
    starts: Vec<u32>,
    partners: Vec<Partner>,
}

/// One atom's exclusions.
#[derive(Clone, Copy)]
pub(super) struct Excluded<'a> {
    partners: &'a [Partner],
    has_shifts: bool,
}

/// Tells most atoms that are not excluded by one bit.
pub(super) struct Sieve([u64; 16]);

impl Exclusions {
    pub fn new(request: &Request) -> Result<Result<Option<Self>, Fault>> {
        let (inputs, count, atoms) = (&request.inputs, request.exclusion_count(), request.atoms);
        let Some(pairs) = inputs.exclusions.as_ref().filter(|_| count > 0) else {
            return Ok(Ok(None));
        };
        // SAFETY: a request has two rows of int64, and three int32 for each column if any.
        let (pairs, shifts) = unsafe {
            let shifts = inputs.exclusion_shifts.as_ref().map(|shifts| host_rows(shifts, count));
            (host_rows::<i64>(pairs, 2 * count).split_at(count), shifts)
        };
        let is_stray =
            |&index: &usize| (pairs.0[index] as u64).max(pairs.1[index] as u64) >= atoms as u64;
        let strays = map(ranges(count), |mut indices| indices.find(is_stray))?;
        if let Some(index) = strays.into_iter().flatten().next() {
            return Ok(Err(FaultKind::InvalidExclusion.at(index)));
        }

        let threads = tch::get_num_threads().max(1) as usize;
        let step = atoms.div_ceil(count.div_ceil(LEAST_SHARE).min(threads));
        let mut shares: Vec<_> = (0..atoms.div_ceil(step)).map(|_| Share::default()).collect();
        for_each(shares.iter_mut().enumerate(), |(number, share)| {
            share.fill(number * step, step, pairs, shifts)
        })?;
        Ok(Ok(Some(Self { shares, step, has_shifts: shifts.is_some() })))
    }

    #[inline(always)]
    pub fn of(&self, atom: u32) -> Excluded<'_> {
        let (share, row) = (&self.shares[atom as usize / self.step], atom as usize % self.step);
        let partners = &share.partners[share.starts[row] as usize..share.starts[row + 1] as usize];
        Excluded { partners, has_shifts: self.has_shifts }
    }
}

impl Share {
    /// Takes the exclusions of the `rows` atoms from `first` on, from either end.
    fn fill(
        &mut self,
        first: usize,
        rows: usize,
        (lefts, rights): (&[i64], &[i64]),
        shifts: Option<&[Vec3<i32>]>,
    ) -> Result<()> {
        let ends = || {
            let both = [(lefts, rights, 1), (rights, lefts, -1)].into_iter();
            both.flat_map(move |(from, to, sign)| {
                from.iter().enumerate().filter_map(move |(index, &atom)| {
                    let row =
                        Some((atom as usize).wrapping_sub(first)).filter(|&row| row < rows)?;
                    // No pair has a shift that cannot be packed.
                    let shift =
                        shifts.map_or(Some(Shift::ZERO), |all| Shift::checked(all[index]))?;
                    Some((row, (to[index] as u32, shift * sign)))
                })
            })
        };
        let mut starts = filled(0u32, rows + 1)?;
        ends().for_each(|(row, _)| starts[row] += 1);
        (1..=rows).for_each(|row| starts[row] += starts[row - 1]);
        let mut partners = filled(Partner::default(), starts[rows] as usize)?;
        ends().for_each(|(row, partner)| {
            starts[row] -= 1;
            partners[starts[row] as usize] = partner;
        });
        let lengths = starts.windows(2).map(|ends| (ends[1] - ends[0]) as usize);
        split(&mut partners, lengths)
            .filter(|row| row.len() > SHORT_ROW)
            .for_each(<[Partner]>::sort_unstable);
        *self = Self { starts, partners };
        Ok(())
    }
}

impl Excluded<'_> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.partners.is_empty()
    }

    #[inline(always)]
    pub fn has(&self, atom: u32, shift: Shift) -> bool {
        let partner = (atom, if self.has_shifts { shift } else { Shift::ZERO });
        if self.partners.len() > SHORT_ROW {
            return self.partners.binary_search(&partner).is_ok();
        }
        self.partners.contains(&partner)
    }

    /// Whether it has every image of the atom.
    pub fn has_all(&self, atom: u32) -> bool {
        !self.has_shifts && self.has(atom, Shift::ZERO)
    }

    #[inline(always)]
    pub fn sieve(&self) -> Sieve {
        let is_crowded = self.partners.len() > Sieve::BITS;
        let mut words = [if is_crowded { u64::MAX } else { 0 }; _];
        for &(atom, _) in if is_crowded { &[] } else { self.partners } {
            words[atom as usize % Sieve::BITS / 64] |= 1 << (atom % 64);
        }
        Sieve(words)
    }
}

impl Sieve {
    const BITS: usize = 8 * size_of::<Self>();

    #[inline(always)]
    pub fn may_have(&self, atom: u32) -> bool {
        self.0[atom as usize % Self::BITS / 64] >> (atom % 64) & 1 == 1
    }
}
