//! The index: a k-d tree for each system, whose leaves follow the density.

use std::ops::Range;

use crate::base::{Fault, Result};
use crate::cpu::lattices::PerLattice;
use crate::cpu::members::Members;
use crate::cpu::memory::{collected, filled};
use crate::cpu::parallel::{map, split, tabulate, tabulate_or_fault, tabulate_ranges};
use crate::geometry::{Lattice, Real, Shift, Vec3};

/// The most points in a leaf, unless they all coincide.
pub(super) const LEAF: usize = 32;
/// A subtree up to this large is one task.
const TASK: usize = 2048;

#[derive(Clone, Copy, Default)]
struct Point {
    /// `position - wrap @ cell`.
    wrapped: Vec3,
    atom: u32,
}

/// The box around some consecutive places. Its first child follows it.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Node {
    low: Vec3,
    high: Vec3,
    start: u32,
    end: u32,
    /// How far on its second child is; zero for a leaf.
    pub second: u32,
    /// A leaf of any size whose points are all in one place, in the order of their atoms.
    pub is_pile: bool,
}

impl Node {
    #[inline(always)]
    pub fn places(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn diagonal(&self) -> f64 {
        (self.high - self.low).length()
    }

    #[inline(always)]
    pub fn squared_distance(&self, from: Vec3) -> f64 {
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let (below, above) = (self.low - from, from - self.high);
        let outside = Vec3([0, 1, 2]).map(|a| larger(larger(below.0[a], above.0[a]), 0.0));
        outside.dot(outside)
    }
}

/// A set's members in the order of their trees. A system's places are its members' numbers.
pub(super) struct Forest<'a, T> {
    pub set: Members<'a, T>,
    /// By place.
    pub atoms: Vec<Placed<T>>,
    /// The wrapped positions by place, with a leaf's worth of padding behind.
    pub coordinates: [Vec<f64>; 3],
    nodes: Vec<Node>,
    /// Where each span's nodes start.
    roots: Vec<usize>,
    /// For each span, a bound on the terms of its wrapped positions.
    pub terms: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Placed<T> {
    pub position: Vec3<T>,
    pub index: u32,
    pub wrap: Shift,
}

impl<'a, T: Real> Forest<'a, T> {
    pub fn new(set: Members<'a, T>, lattices: &PerLattice<Lattice>) -> Result<Result<Self, Fault>> {
        let wrap_of =
            |atom: usize, lattice: &Lattice| lattice.wrap(set.positions[atom].map(T::into));
        let mut points = sound!(tabulate_or_fault(set.len(), |members| {
            set.with_spans(members).map(|(member, span)| {
                let (atom, lattice) = (set.atom(member), lattices.of(span.lattice));
                let position = set.positions[atom].map(T::into);
                if !position.is_finite() {
                    return Err(set.not_finite.at(atom));
                }
                let wrap = wrap_of(atom, lattice).ok_or_else(|| set.too_far.at(atom))?;
                let wrapped = position - wrap.map(f64::from).times(&lattice.cell);
                Ok(Point { wrapped, atom: atom as u32 })
            })
        }));

        let sizes = || set.spans.iter().map(|span| span.members.len());
        let mut total = 0;
        let roots = collected(sizes().map(|size| {
            total += nodes_for(size);
            total - nodes_for(size)
        }))?;
        let mut nodes = filled(Node::default(), total)?;
        let trees = split(&mut points, sizes()).zip(split(&mut nodes, sizes().map(nodes_for)));
        let trees = trees.zip(&set.spans);
        grow(
            collected(trees.map(|((points, nodes), span)| Subtree {
                points,
                nodes,
                start: span.members.start,
            }))?,
            set.positions,
        )?;

        let atoms = tabulate_ranges(points.len(), |places| {
            set.with_spans(places).map(|(place, span)| {
                let index = points[place].atom;
                let wrap = wrap_of(index as usize, lattices.of(span.lattice)).unwrap_or_default();
                Placed { position: set.positions[index as usize], index, wrap: Shift::pack(wrap) }
            })
        })?;
        let along = |axis: usize| {
            tabulate(points.len() + LEAF, |place| {
                points.get(place).map_or(0.0, |point| point.wrapped.0[axis])
            })
        };
        let coordinates = [along(0)?, along(1)?, along(2)?];
        let terms = tabulate(set.spans.len(), |number| {
            let span = &set.spans[number];
            let lattice = lattices.of(span.lattice);
            atoms[span.members.clone()].iter().map(|atom| atom.terms(lattice)).fold(0.0, f64::max)
        })?;
        Ok(Ok(Self { set, atoms, coordinates, nodes, roots, terms }))
    }

    /// A span's nodes, from its root on.
    #[inline(always)]
    pub fn tree(&self, span: usize) -> &[Node] {
        &self.nodes[self.roots[span]..]
    }

    #[inline(always)]
    pub fn wrapped(&self, place: usize) -> Vec3 {
        Vec3([0, 1, 2]).map(|axis| self.coordinates[axis][place])
    }
}

impl<T: Real> Placed<T> {
    /// A bound on the terms of its wrapped position. Nothing is rounded if it is not wrapped.
    #[inline(always)]
    pub fn terms(&self, lattice: &Lattice) -> f64 {
        if self.wrap == Shift::ZERO {
            return 0.0;
        }
        self.position.map(T::into).max_abs() + lattice.terms(self.wrap.unpack().map(f64::from))
    }
}

/// Halving leaves every leaf at the same depth.
fn nodes_for(points: usize) -> usize {
    2 * points.div_ceil(LEAF).next_power_of_two() - 1
}

/// Points that have yet to be put in order, and the nodes for them.
struct Subtree<'a> {
    points: &'a mut [Point],
    nodes: &'a mut [Node],
    start: usize,
}

/// Large subtrees are split level by level, so that their halves can go to different threads.
fn grow<T: Real>(mut level: Vec<Subtree>, positions: &[Vec3<T>]) -> Result<()> {
    while !level.is_empty() {
        let halves = map(level.into_iter(), |subtree| {
            if subtree.points.len() > TASK {
                return subtree.split(positions);
            }
            subtree.finish(positions);
            None
        })?;
        level = halves.into_iter().flatten().flatten().collect();
    }
    Ok(())
}

impl<'a> Subtree<'a> {
    fn finish<T: Real>(self, positions: &[Vec3<T>]) {
        self.split(positions).into_iter().flatten().for_each(|half| half.finish(positions));
    }

    /// Fills in its root, and halves it across the longest side unless that is a leaf.
    fn split<T: Real>(self, positions: &[Vec3<T>]) -> Option<[Self; 2]> {
        let Self { points, nodes, start } = self;
        let (root, below) = nodes.split_first_mut()?;
        let (mut low, mut high) = (points[0].wrapped, points[0].wrapped);
        for point in &*points {
            for (axis, x) in point.wrapped.0.into_iter().enumerate() {
                low.0[axis] = if x < low.0[axis] { x } else { low.0[axis] };
                high.0[axis] = if x > high.0[axis] { x } else { high.0[axis] };
            }
        }
        *root =
            Node { low, high, start: start as u32, end: (start + points.len()) as u32, ..*root };
        if below.is_empty() {
            return None;
        }
        let position = |point: &Point| positions[point.atom as usize];
        if low == high && points.iter().all(|point| position(point) == position(&points[0])) {
            points.sort_unstable_by_key(|point| point.atom);
            root.is_pile = true;
            return None;
        }
        let ([x, y, z], middle) = ((high - low).0, points.len() / 2);
        let axis = if x >= y && x >= z { 0 } else { 2 - usize::from(y >= z) };
        points
            .select_nth_unstable_by(middle, |a, b| a.wrapped.0[axis].total_cmp(&b.wrapped.0[axis]));
        let (points, nodes) = (points.split_at_mut(middle), below.split_at_mut(below.len() / 2));
        root.second = 1 + nodes.0.len() as u32;
        Some([
            Self { points: points.0, nodes: nodes.0, start },
            Self { points: points.1, nodes: nodes.1, start: start + middle },
        ])
    }
}
