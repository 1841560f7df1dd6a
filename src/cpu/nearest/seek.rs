//! Finds one row: everything within a guessed radius, which grows until the row is surely whole.
//!
//! The tree is searched in wrapped float64 coordinates, with a margin for all rounding. Whatever
//! passes is measured by the exact formula, which alone decides.

use super::best::Best;
use super::tree::{Forest, LEAF, Node, Placed};
use crate::base::{FaultKind, Result};
use crate::cpu::budget::Meter;
use crate::cpu::rule::Rule;
use crate::cpu::selection::RowSelection;
use crate::cpu::sinks::Neighbor;
use crate::geometry::{Lattice, Real, Shift, Vec3, pair_delta};

/// A row's radius, over that of the row before it. Less means more second tries, and more means
/// more candidates.
const GUESS: f64 = 1.2;
/// Of the terms that went into a wrapped position or an image.
const WRAPPING_ERROR: f64 = 1.0 / (1u64 << 46) as f64;
/// No tree is deeper.
const DEPTH: usize = 32;

/// A centre, and the system that it searches.
pub(super) struct Query<'a, T> {
    pub centre: Placed<T>,
    pub wrapped: Vec3,
    /// A bound on the terms of both sets' wrapped positions.
    pub terms: f64,
    pub span: usize,
    pub lattice: &'a Lattice,
}

pub(super) struct Seeker<'a, T> {
    rule: &'a Rule<'a, T>,
    points: &'a Forest<'a, T>,
    pub best: Best,
    pub meter: Meter<'a>,
    /// The span of the latest row, and the radius that it needed.
    latest: Option<(usize, f64)>,
}

/// One image of the points, as a centre sees it.
struct View<'a, T> {
    query: &'a Query<'a, T>,
    row: &'a RowSelection<'a>,
    /// The centre, moved back by the image.
    from: Vec3,
    /// A pair's shift, before its point's wrap is taken off.
    shift: Shift,
    margin: f64,
}

impl<'a, T: Real> Seeker<'a, T> {
    pub fn new(rule: &'a Rule<T>, points: &'a Forest<T>, best: Best, meter: Meter<'a>) -> Self {
        Self { rule, points, best, meter, latest: None }
    }

    /// Leaves the row in `best`, or names the limit that it lies beyond.
    #[inline(always)]
    pub fn seek(&mut self, query: &Query<T>) -> Result<Result<(), FaultKind>> {
        let (rule, lattice, centre) = (self.rule, query.lattice, query.centre.index);
        let (row, root) = (rule.selection.row(centre), &self.points.tree(query.span)[0]);
        let mut furthest = rounded::<T>(rule.cutoff.min(rule.selection.limits(centre)[1]));
        let latest = self.latest.filter(|&(span, _)| span == query.span);
        let mut radius = latest.map_or_else(|| self.first_guess(query), |(_, r)| r * GUESS);
        let mut has_surveyed = false;
        loop {
            radius = radius.min(furthest);
            let refusal = lattice.check_radius(radius).err();
            if refusal.is_some() {
                radius = lattice.largest_radius(radius);
            }
            self.gather(query, &row, radius)?;
            let needed = self.best.prune();
            if radius >= furthest || needed.is_some_and(|needed| needed <= radius) {
                self.latest = Some((query.span, needed.unwrap_or(radius).min(radius)));
                return Ok(Ok(()));
            }
            // Every atom has been met by now, so looking at each once more costs little.
            let covering = root.squared_distance(query.wrapped).sqrt() + root.diagonal();
            if !has_surveyed && needed.is_none() && (radius > covering || refusal.is_some()) {
                furthest = furthest.min(self.furthest_partner(query, &row, covering));
                has_surveyed = true;
                if furthest <= radius {
                    self.latest = Some((query.span, furthest));
                    return Ok(Ok(()));
                }
            }
            if let Some(limit) = refusal {
                return Ok(Err(limit));
            }
            let growth = if 2 * self.best.len() >= self.best.most { 1.4 } else { 2.0 };
            radius = needed.unwrap_or(if radius > 0.0 {
                radius * growth
            } else {
                self.first_guess(query)
            });
        }
    }

    /// About the radius if the system filled its box evenly, or if the centre had only its own
    /// images. It is never zero.
    fn first_guess(&self, query: &Query<T>) -> f64 {
        let (root, most) = (&self.points.tree(query.span)[0], self.best.most as f64);
        let in_box = 0.4 * root.diagonal() * (most / root.places().len() as f64).cbrt();
        let among_images = query.lattice.thickness * most.cbrt();
        if in_box > 0.0 { in_box.min(among_images) } else { among_images }
    }

    /// A distance past which the centre has no pair. `covering` is past every unshifted point.
    #[cold]
    fn furthest_partner(&self, query: &Query<T>, row: &RowSelection, covering: f64) -> f64 {
        if !query.lattice.is_periodic() {
            return widened::<T>(covering, 0.0);
        }
        let atoms = self.points.atoms[self.points.tree(query.span)[0].places()].iter();
        let partners = atoms.filter(|atom| !row.names_every_image(atom.index));
        partners.map(|atom| rounded::<T>(row.limit(atom.index))).fold(0.0, f64::max)
    }

    #[inline(always)]
    fn gather(&mut self, query: &Query<T>, row: &RowSelection, radius: f64) -> Result<()> {
        self.best.restart(radius);
        let (lattice, margin) = (query.lattice, query.terms * WRAPPING_ERROR);
        let home = View { query, row, from: query.wrapped, shift: query.centre.wrap, margin };
        self.descend(&home)?;
        if !lattice.is_periodic() {
            return Ok(());
        }
        let images = lattice.images_near(query.wrapped, widened::<T>(self.best.bound, margin));
        images.filter(|&image| image != Shift::ZERO).try_for_each(
            #[inline(always)]
            |image| {
                let steps = image.unpack().map(f64::from);
                self.descend(&View {
                    from: query.wrapped - steps.times(&lattice.cell),
                    shift: home.shift + image,
                    margin: margin
                        + (lattice.terms(steps) + query.wrapped.max_abs()) * WRAPPING_ERROR,
                    ..home
                })
            },
        )
    }

    /// The squared distance in the tree past which nothing is wanted.
    #[inline(always)]
    fn reach(&self, view: &View<T>) -> f64 {
        widened::<T>(self.best.bound, view.margin).powi(2)
    }

    /// Takes the nearer child first, so that a bound that is too wide soon shrinks.
    #[inline(always)]
    fn descend(&mut self, view: &View<T>) -> Result<()> {
        let tree = self.points.tree(view.query.span);
        let measured = |at: usize| (at, tree[at].squared_distance(view.from));
        let (mut waiting, mut depth) = ([std::mem::MaybeUninit::uninit(); DEPTH], 0);
        let (mut next, mut reach, mut examined) = (measured(0), self.reach(view), 1);
        loop {
            let (at, square) = next;
            if square <= reach {
                let node = &tree[at];
                if node.second != 0 {
                    let (first, second) = (measured(at + 1), measured(at + node.second as usize));
                    let (near, far) =
                        if first.1 <= second.1 { (first, second) } else { (second, first) };
                    waiting[depth].write(far);
                    (next, depth) = (near, depth + usize::from(far.1 <= reach));
                    continue;
                }
                examined += if node.is_pile {
                    self.scan_pile(view, node)?
                } else {
                    self.scan(view, node, reach)?
                };
                reach = self.reach(view);
            }
            let Some(below) = depth.checked_sub(1) else { return self.meter.add(0, examined) };
            // SAFETY: every entry below `depth` has been written.
            (next, depth) = (unsafe { waiting[below].assume_init() }, below);
        }
    }

    /// Returns how many points it has examined.
    #[inline(always)]
    fn scan(&mut self, view: &View<T>, leaf: &Node, reach: f64) -> Result<usize> {
        let (places, [x, y, z]) = (leaf.places(), view.from.0);
        let [xs, ys, zs] =
            [0, 1, 2].map(|axis| &self.points.coordinates[axis][places.start..][..LEAF]);
        let mut near = 0u64;
        for lane in 0..LEAF {
            let delta = Vec3([xs[lane] - x, ys[lane] - y, zs[lane] - z]);
            near |= u64::from(delta.dot(delta) <= reach) << lane;
        }
        near &= (1 << places.len()) - 1;
        let examined = near.count_ones() as usize;
        while near != 0 {
            self.offer(view, places.start + near.trailing_zeros() as usize)?;
            near &= near - 1;
        }
        Ok(examined)
    }

    /// Ties go to the lower atom, so no more of a pile are wanted than a row holds.
    #[cold]
    fn scan_pile(&mut self, view: &View<T>, pile: &Node) -> Result<usize> {
        let (centre, first) = (&view.query.centre, &self.points.atoms[pile.places().start]);
        let (shift, cell) = (view.shift - first.wrap, &view.query.lattice.cell);
        let delta = pair_delta(centre.position, first.position, shift, cell);
        let (distance, mut places) = (delta.dot(delta).sqrt(), pile.places());
        if distance < self.rule.min_cutoff || distance.into() > self.best.bound {
            // Only the centre's pair with itself may be left.
            let atoms = &self.points.atoms[places.clone()];
            let own = atoms.binary_search_by_key(&centre.index, |atom| atom.index);
            return own.map_or(Ok(false), |own| self.offer(view, places.start + own)).map(|_| 1);
        }
        let mut wanted = self.best.tie_tolerance.map_or(self.best.most, |_| usize::MAX);
        while wanted > 0
            && let Some(place) = places.next()
        {
            wanted -= usize::from(self.offer(view, place)?);
        }
        Ok(places.start - pile.places().start)
    }

    /// The exact test. Returns whether the point is a candidate.
    #[inline(always)]
    fn offer(&mut self, view: &View<T>, place: usize) -> Result<bool> {
        let (rule, centre, point) = (self.rule, &view.query.centre, &self.points.atoms[place]);
        let (atom, shift) = (point.index, view.shift - point.wrap);
        let distance = if rule.is_self_pair(centre.index, atom, shift) {
            rule.self_pairs.then_some(0.0)
        } else if view.row.names(atom, shift) {
            None
        } else {
            let (ends, cell) = ([centre.position, point.position], &view.query.lattice.cell);
            rule.distance(view.row, ends, (atom, shift), cell).map(T::into)
        };
        let Some(distance) = distance.filter(|&distance| distance <= self.best.bound) else {
            return Ok(false);
        };
        self.best.add(distance, Neighbor { atom, shift }).map(|()| true)
    }
}

fn rounded<T: Real>(distance: f64) -> f64 {
    T::of(distance).into()
}

/// The most that a distance in the tree can be when the returned one is `distance`, or the other
/// way round. The last term covers squares that underflow.
#[inline(always)]
fn widened<T: Real>(distance: f64, margin: f64) -> f64 {
    let (epsilon, tiny) =
        if size_of::<T>() == 4 { (f32::EPSILON.into(), 1e-18) } else { (f64::EPSILON, 1e-150) };
    distance * (1.0 + 16.0 * epsilon) + margin + tiny
}
