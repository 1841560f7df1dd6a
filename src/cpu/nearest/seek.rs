//! Finds one row: everything within a guessed radius, which grows until the row is surely whole.
//!
//! The tree is searched in wrapped float64 coordinates, with a margin for all rounding. Whatever
//! passes is measured by the exact formula, which alone decides.

use std::hint::select_unpredictable;

use super::best::Best;
use super::tree::{Forest, LEAF, Node, Placed};
use crate::base::{FaultKind, Result};
use crate::cpu::budget::Meter;
use crate::cpu::filter::{KERNELS, Kernels, WIDEST};
use crate::cpu::rule::Rule;
use crate::cpu::selection::RowSelection;
use crate::cpu::sinks::Neighbor;
use crate::geometry::{Lattice, Real, Shift, Vec3, pair_delta, shifted_delta};

/// A row's radius, over that of the row before it. Less means more second tries, and more means
/// more candidates.
const GUESS: f64 = 1.2;
/// Of the terms that went into a wrapped position or an image.
const WRAPPING_ERROR: f64 = 1.0 / (1u64 << 46) as f64;
/// No tree is deeper.
const DEPTH: usize = 32;
/// Near places are measured together, at the latest when there are this many.
const NEAR: usize = 128;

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
    kernels: &'static Kernels,
    /// Nodes with their squared distances.
    waiting: [(usize, f64); DEPTH],
    near: [u32; NEAR + LEAF + WIDEST],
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
        Self {
            rule,
            points,
            best,
            meter,
            latest: None,
            kernels: &KERNELS,
            waiting: [(0, 0.0); _],
            near: [0; _],
        }
    }

    /// Leaves the row in `best`, or names the limit that it lies beyond.
    #[inline(always)]
    pub fn seek(&mut self, query: &Query<T>) -> Result<Result<(), FaultKind>> {
        let (rule, lattice, centre) = (self.rule, query.lattice, query.centre.index);
        let (row, root) = (rule.selection.row(centre), &self.points.tree(query.span)[0]);
        let mut furthest = rounded::<T>(rule.cutoff.min(rule.selection.longest_limit(centre)));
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
            let needed = self.best.prune()?;
            if radius >= furthest || needed.is_some_and(|needed| needed <= radius) {
                self.latest = Some((query.span, needed.unwrap_or(radius).min(radius)));
                return Ok(Ok(()));
            }
            // A good part of the atoms have been met by now, so a look at each costs little more.
            let covering = root.squared_distance(query.wrapped).sqrt() + root.diagonal();
            let is_wide = 4.0 * radius > covering || refusal.is_some();
            if !has_surveyed && needed.is_none() && is_wide {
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
        let (mut view, mut images) = (View { ..home }, None);
        loop {
            self.descend(&view)?;
            if !lattice.is_periodic() {
                return Ok(());
            }
            // The home image comes first, since it may narrow the bound, and so spare others.
            let reach = widened::<T>(self.best.bound, margin);
            let images = images.get_or_insert_with(|| lattice.images_near(query.wrapped, reach));
            let Some(image) = images.find(|&image| image != Shift::ZERO) else { return Ok(()) };
            let steps = image.unpack().map(f64::from);
            view.from = home.from - steps.times(&lattice.cell);
            view.shift = home.shift + image;
            view.margin = margin + (lattice.terms(steps) + home.from.max_abs()) * WRAPPING_ERROR;
        }
    }

    /// The squared distance in the tree past which nothing is wanted.
    #[inline(always)]
    fn reach(&self, view: &View<T>) -> f64 {
        widened::<T>(self.best.bound, view.margin).powi(2)
    }

    /// Takes the nearer child first, so that a bound that is too wide soon shrinks.
    #[inline(always)]
    fn descend(&mut self, view: &View<T>) -> Result<()> {
        let (points, tree) = (self.points, self.points.tree(view.query.span));
        let measured = |at: usize| (at, tree[at].squared_distance(view.from));
        let (mut next, mut reach, mut depth, mut near) = (measured(0), self.reach(view), 0, 0);
        loop {
            let (node, is_in_reach) = (&tree[next.0], next.1 <= reach);
            if is_in_reach && node.second != 0 {
                let (first, second) =
                    (measured(next.0 + 1), measured(next.0 + node.second as usize));
                let (nearer, further) =
                    if first.1 <= second.1 { (first, second) } else { (second, first) };
                self.waiting[depth] = further;
                (next, depth) = (nearer, depth + usize::from(further.1 <= reach));
                continue;
            }
            if is_in_reach && node.is_pile {
                self.offer_pile(view, node)?;
            } else if is_in_reach {
                let (ball, hits) = ((view.from, reach), &mut self.near[near..]);
                near += (self.kernels.scan)(&points.coordinates, node.places(), ball, hits);
            }
            if near > 0 && (depth == 0 || near >= self.best.room().min(NEAR)) {
                self.offer(view, std::mem::take(&mut near))?;
            }
            if self.best.room() == 0 {
                self.best.prune()?;
                reach = self.reach(view);
            }
            let Some(below) = depth.checked_sub(1) else { return self.meter.add(0, 1) };
            (next, depth) = (self.waiting[below], below);
        }
    }

    /// Ties go to the lower atom, so no more of a pile are wanted than a row holds.
    #[cold]
    fn offer_pile(&mut self, view: &View<T>, pile: &Node) -> Result<()> {
        let (centre, atoms) = (&view.query.centre, &self.points.atoms[pile.places()]);
        let (shift, cell) = (view.shift - atoms[0].wrap, &view.query.lattice.cell);
        let delta = pair_delta(centre.position, atoms[0].position, shift, cell);
        let (square, mut members) = (delta.dot(delta), 0..atoms.len());
        if !self.rule.admits(square) || square.sqrt().into() > self.best.bound {
            // Only the centre's pair with itself may be left.
            let own = atoms.binary_search_by_key(&centre.index, |atom| atom.index);
            members = own.map_or(0..0, |own| own..own + 1);
        }
        let (rule, mut wanted) =
            (self.rule, self.best.tie_tolerance.map_or(self.best.most, |_| usize::MAX));
        for member in members {
            if wanted == 0 {
                break;
            }
            wanted -= self.best.extend(&[member as u32], |at| view.measure(rule, &atoms[at]))?;
            self.meter.add(0, 1)?;
        }
        Ok(())
    }

    /// Measures the first `count` places of `near`, and keeps the candidates among them.
    #[inline(always)]
    fn offer(&mut self, view: &View<T>, count: usize) -> Result<()> {
        let (rule, atoms, places) = (self.rule, &self.points.atoms[..], &self.near[..count]);
        if rule.is_plain() {
            self.best.extend(
                places,
                #[inline(always)]
                |place| view.measure_plainly(rule, &atoms[place]),
            )?;
        } else {
            self.best.extend(places, |place| view.measure(rule, &atoms[place]))?;
        }
        self.meter.add(0, count)
    }
}

impl<T: Real> View<'_, T> {
    /// The exact test. The distance is NaN if there is no such pair.
    #[inline(never)]
    fn measure(&self, rule: &Rule<T>, point: &Placed<T>) -> (f64, Neighbor) {
        let (centre, atom, shift) = (&self.query.centre, point.index, self.shift - point.wrap);
        let distance = if rule.is_self_pair(centre.index, atom, shift) {
            rule.own_distance()
        } else {
            let (ends, cell) = ([centre.position, point.position], &self.query.lattice.cell);
            rule.distance(self.row, ends, (atom, shift), cell)
        };
        (distance.map_or(f64::NAN, T::into), Neighbor { atom, shift })
    }

    /// The same for a plain rule, with no branch that is hard to predict.
    #[inline(always)]
    fn measure_plainly(&self, rule: &Rule<T>, point: &Placed<T>) -> (f64, Neighbor) {
        let (centre, lattice) = (&self.query.centre, self.query.lattice);
        let (atom, shift) = (point.index, self.shift - point.wrap);
        let delta = if lattice.is_periodic() {
            shifted_delta(
                centre.position,
                point.position,
                shift.unpack().map(f64::from),
                &lattice.cell,
            )
        } else {
            point.position - centre.position
        };
        let (square, is_self) = (delta.dot(delta), rule.is_self_pair(centre.index, atom, shift));
        let is_pair = rule.admits_plainly(square, is_self);
        let bits =
            select_unpredictable(is_pair, square.sqrt().into().to_bits(), f64::NAN.to_bits());
        (f64::from_bits(bits), Neighbor { atom, shift })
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
