//! The search itself: each tile of centres gathers its candidates, and each centre sifts them.

use super::binning::{Atom, Binned, Run, Shell};
use super::filter::{Candidates, Cursor, Frame};
use super::memory::reserve;
use super::rule::Rule;
use super::threads::parallel_tasks;
use super::tiles::{Centre, Tile, Tiling};
use crate::base::Result;
use crate::geometry::{Grid, Real, Shift, Vec3};

/// More runs than this would hardly fit one round, so sorting them would be wasted.
const MOST_SORTED_RUNS: usize = 1 << 16;

/// A tile's centres, and their candidates or the next of them, one to a lane.
pub(super) struct Round<'a, 'b, T> {
    pub centres: &'b [Centre<T>],
    pub cell: [Vec3; 3],
    pub is_first: bool,
    pub is_last: bool,
    /// It is the only one, and in `(j, S)` order.
    pub is_sorted: bool,
    rule: &'a Rule<'a, T>,
    atoms: &'a [Atom<T>],
    runs: &'b [Run],
    frame: &'b Frame,
    candidates: &'b Candidates,
    sources: [&'b [u32]; 2],
}

/// The lanes that a centre pairs with.
pub(super) struct Hits<'a> {
    pub lanes: &'a [u32],
    /// How many there were before any selection.
    pub examined: usize,
}

impl<'a, T: Real> Round<'a, '_, T> {
    pub fn lanes(&self) -> usize {
        self.sources[0].len()
    }

    /// A lane's atom, and its shift as seen from a centre with this wrap.
    #[inline(always)]
    pub fn candidate(&self, lane: u32, wrap: Vec3<i32>) -> (&'a Atom<T>, Vec3<i32>) {
        let atom = &self.atoms[self.sources[0][lane as usize] as usize];
        (atom, self.runs[self.sources[1][lane as usize] as usize].image + wrap - atom.wrap)
    }

    /// The number of the centre's hits, if the filter alone can tell.
    #[inline(always)]
    pub fn quick_count(&self, centre: &Centre<T>) -> Option<usize> {
        self.candidates.count_pairs(&self.rule.probe(self.frame, centre))
    }

    #[inline(always)]
    pub fn hits<'b>(&self, centre: &Centre<T>, buffer: &'b mut Vec<u32>) -> Result<Hits<'b>> {
        let (lanes, is_sure) =
            self.candidates.list(&self.rule.probe(self.frame, centre), buffer)?;
        let examined = lanes.len();
        let kept = if is_sure { examined } else { self.keep_listed(&centre.atom, lanes) };
        Ok(Hits { lanes: &lanes[..kept], examined })
    }

    /// Moves the lanes that pass the exact test to the front, and returns how many they are.
    #[inline(never)]
    fn keep_listed(&self, centre: &Atom<T>, lanes: &mut [u32]) -> usize {
        (0..lanes.len()).fold(0, |kept, at| {
            let (other, shift) = self.candidate(lanes[at], centre.wrap);
            lanes[kept] = lanes[at];
            kept + usize::from(self.rule.lists(centre, other, shift, &self.cell))
        })
    }
}

/// What a sink needs of the walk.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Needs {
    /// Each pair from the end that has the earlier place. Rows are numbered by place.
    EachPairOnce,
    /// Each centre's whole row. Rows are numbered by atom.
    Rows,
    /// And a tile that takes several rounds has only one centre.
    RowByRow,
    /// And a tile's only round is sorted, unless its shell has very many runs.
    SortedRows,
}

pub(super) trait Sink<'a, T> {
    /// An error stops the walk on every thread.
    fn add(&mut self, round: &Round<'a, '_, T>) -> Result<()>;
}

/// Hands all of a centre's rounds to one of the sinks, of which each thread has its own. The order
/// of its candidates does not depend on the threads.
pub(super) fn walk<'a, T: Real, S: Sink<'a, T>>(
    binned: &'a Binned<T>,
    rule: &'a Rule<T>,
    needs: Needs,
    sink: impl Fn() -> S + Sync,
) -> Result<()> {
    let tiling = Tiling::new(binned);
    let state = || {
        let (shell, candidates) = (Shell::default(), Candidates::new());
        (Walker { binned, rule, needs, sink: sink(), shell, candidates }, Vec::new())
    };
    parallel_tasks(tiling.tasks(), state, |(walker, centres), task| {
        tiling.tiles(task).try_for_each(|tile| walker.walk_tile(&tile, centres))
    })
}

struct Walker<'a, T, S> {
    binned: &'a Binned<T>,
    rule: &'a Rule<'a, T>,
    needs: Needs,
    sink: S,
    shell: Shell,
    candidates: Candidates,
}

impl<'a, T: Real, S: Sink<'a, T>> Walker<'a, T, S> {
    fn walk_tile(&mut self, tile: &Tile, centres: &mut Vec<Centre<T>>) -> Result<()> {
        let (binned, rule) = (self.binned, self.rule);
        let by_place = self.needs == Needs::EachPairOnce;
        centres.clear();
        reserve(centres, tile.places.len())?;
        for place in tile.places.clone().filter(|&at| rule.is_centre(binned.atoms[at].index)) {
            let (atom, wrapped) = (binned.atoms[place], binned.cloud.position(place));
            centres.push(Centre {
                atom,
                wrapped,
                row: if by_place { place } else { atom.index as usize },
            });
        }
        if centres.is_empty() {
            return Ok(());
        }
        let first_place = if by_place { tile.places.start } else { tile.system.atoms.start };
        self.shell.find(binned, tile.system, tile.bins, first_place)?;
        if self.sorts() {
            // Within one (i, j), shifts are in the order of their images.
            self.shell.runs.sort_unstable_by_key(|run| (Shift::pack(run.image), run.places.start));
        }
        self.meet_shell(binned.systems.grid(tile.system), centres)
    }

    fn sorts(&self) -> bool {
        self.needs == Needs::SortedRows && self.shell.runs.len() <= MOST_SORTED_RUNS
    }

    fn meet_shell(&mut self, grid: &Grid, centres: &[Centre<T>]) -> Result<()> {
        let (binned, rule) = (self.binned, self.rule);
        let frame = Frame::new(
            centres.iter().map(|centre| centre.wrapped),
            grid,
            rule.cutoff,
            self.needs == Needs::EachPairOnce,
        );
        let (mut cursor, mut is_first) = (Cursor::default(), true);
        loop {
            let runs = &self.shell.runs;
            let is_last = self.candidates.gather(&binned.cloud, runs, &frame, &mut cursor)?;
            if !is_last && centres.len() > 1 && self.needs >= Needs::RowByRow {
                return centres.chunks(1).try_for_each(|centre| self.meet_shell(grid, centre));
            }
            let is_sorted = is_first && is_last && self.sorts();
            if is_sorted {
                self.candidates.sort_by_atom()?;
            }
            self.sink.add(&Round {
                centres,
                cell: grid.cell,
                is_first,
                is_last,
                is_sorted,
                rule,
                atoms: &binned.atoms,
                runs,
                frame: &frame,
                candidates: &self.candidates,
                sources: self.candidates.sources(),
            })?;
            if is_last {
                return Ok(());
            }
            is_first = false;
        }
    }
}
