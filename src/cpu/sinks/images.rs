//! Candidates made ready for writing, once for all the centres of a tile where that pays.

use crate::base::Result;
use crate::cpu::binning::Atom;
use crate::cpu::memory::grow;
use crate::cpu::round::Round;
use crate::cpu::tiles::Centre;
use crate::geometry::{Real, Vec3};

/// An image of an atom, with all that its pairs share: one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(in crate::cpu) struct Image {
    pub position: Vec3,
    /// `shift @ cell`, with any zero positive.
    pub offset: Vec3,
    pub shift: Vec3<i32>,
    pub atom: u32,
}

impl Image {
    #[inline(always)]
    pub fn new<T: Real>(atom: u32, position: Vec3<T>, shift: Vec3<i32>, cell: &[Vec3; 3]) -> Self {
        let ([x, y, z], mut offset) = (shift.0, Vec3::default());
        if x | y | z != 0 {
            offset = offset + shift.map(f64::from).times(cell);
        }
        Self { position: position.map(T::into), offset, shift, atom }
    }
}

/// A pair's shift depends on its centre's wrap, so only centres with one wrap can share images.
#[derive(Default)]
pub(in crate::cpu) struct Images {
    /// By lane.
    shared: Vec<Image>,
    shared_wrap: Option<Vec3<i32>>,
    /// Of one centre with another wrap.
    own: Vec<Image>,
    /// 0, 1, 2 and so on.
    in_order: Vec<u32>,
}

impl Images {
    /// Starts a round. `pairs` says about how many a centre has.
    #[inline(always)]
    pub fn start<T: Real>(
        &mut self,
        round: &Round<T>,
        pairs: impl Fn(&Centre<T>) -> usize,
    ) -> Result<()> {
        let wraps = round.centres.iter().map(|centre| centre.atom.wrap);
        let (usual, _) = wraps.fold((Vec3::default(), 0), |(leader, lead), wrap| match lead {
            0 => (wrap, 1),
            _ => (leader, if wrap == leader { lead + 1 } else { lead - 1 }),
        });
        let sharers = round.centres.iter().filter(|centre| centre.atom.wrap == usual);
        self.shared_wrap = (sharers.map(pairs).sum::<usize>() > round.lanes()).then_some(usual);
        match self.shared_wrap {
            Some(wrap) => see(round, 0..round.lanes() as u32, wrap, &mut self.shared),
            None => Ok(()),
        }
    }

    /// Some images, and which of them the candidates in `lanes` are for this centre.
    #[inline(always)]
    pub(super) fn of<'a, T: Real>(
        &'a mut self,
        round: &Round<T>,
        centre: &Atom<T>,
        lanes: &'a [u32],
    ) -> Result<(&'a [Image], &'a [u32])> {
        if self.shared_wrap == Some(centre.wrap) {
            return Ok((&self.shared, lanes));
        }
        see(round, lanes.iter().copied(), centre.wrap, &mut self.own)?;
        self.own(lanes.len())
    }

    /// The same for any images.
    #[inline(always)]
    pub(super) fn listed(
        &mut self,
        images: impl ExactSizeIterator<Item = Image>,
    ) -> Result<(&[Image], &[u32])> {
        let count = images.len();
        grow(&mut self.own, count)?;
        self.own.iter_mut().zip(images).for_each(|(own, image)| *own = image);
        self.own(count)
    }

    #[inline(always)]
    fn own(&mut self, count: usize) -> Result<(&[Image], &[u32])> {
        let known = self.in_order.len();
        grow(&mut self.in_order, count)?;
        self.in_order[known..].iter_mut().zip(known as u32..).for_each(|(out, at)| *out = at);
        Ok((&self.own, &self.in_order[..count]))
    }
}

/// Puts in `images` the candidates in `lanes`, as a centre with this wrap sees them.
#[inline(always)]
fn see<T: Real>(
    round: &Round<T>,
    lanes: impl ExactSizeIterator<Item = u32>,
    wrap: Vec3<i32>,
    images: &mut Vec<Image>,
) -> Result<()> {
    grow(images, lanes.len())?;
    let cell = round.cell;
    for (image, lane) in images.iter_mut().zip(lanes) {
        let (atom, shift) = round.candidate(lane, wrap);
        *image = Image::new(atom.index, atom.position, shift, &cell);
    }
    Ok(())
}
