//! The search itself: each tile of centres gathers its candidates, and each centre sifts them.

use super::binning::{Binned, Sets, Shell};
use super::filter::{Candidates, Cursor, Frame};
use super::marks::Marks;
use super::memory::reserve;
use super::round::Round;
use super::rule::Rule;
use super::threads::parallel_tasks;
use super::tiles::{Centre, Tile, Tiling};
use crate::base::Result;
use crate::geometry::{Grid, Real, Shift};

/// More runs than this would hardly fit one round, so sorting them would be wasted.
const MOST_SORTED_RUNS: usize = 1 << 16;
/// So few atoms fill only part of their cell, which rules out many of its images.
const FEW_ATOMS: usize = 4;
/// The bins of a shell in a cell that is thicker than the cutoff.
const USUAL_SHELL: usize = 27;

/// What a sink needs of the walk.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    /// Each pair from the end that has the earlier place. Rows are numbered by place.
    EachPairOnce,
    /// Each centre's whole row. Rows are numbered by atom.
    Rows,
    /// And a tile that takes several rounds has only one centre, while an only round is sorted
    /// unless its shell has very many runs.
    SortedRows,
}

pub(super) trait Sink<'a, T> {
    /// An error stops the walk on every thread.
    fn add(&mut self, round: &Round<'a, '_, T>) -> Result<()>;
}

/// Hands all of a centre's rounds to one of the sinks, of which each thread has its own. The order
/// of its candidates does not depend on the threads.
pub(super) fn walk<'a, T: Real, S: Sink<'a, T>>(
    sets: &'a Sets<T>,
    rule: &'a Rule<T>,
    needs: Needs,
    sink: impl Fn() -> S + Sync,
) -> Result<()> {
    let (points, queries) = (&sets.points, sets.centres());
    let tiling = Tiling::new(queries);
    let state = || {
        let (shell, candidates) = (Shell::default(), Candidates::new());
        let marks = Marks::new(&rule.selection, rule.cutoff);
        (
            Walker { points, queries, rule, needs, sink: sink(), shell, candidates, marks },
            Vec::new(),
        )
    };
    parallel_tasks(tiling.tasks(), state, |(walker, centres), task| {
        tiling.tiles(task).try_for_each(|tile| walker.walk_tile(&tile, centres))
    })
}

struct Walker<'a, T, S> {
    points: &'a Binned<T>,
    queries: &'a Binned<T>,
    rule: &'a Rule<'a, T>,
    needs: Needs,
    sink: S,
    shell: Shell,
    candidates: Candidates,
    marks: Option<Marks<'a>>,
}

impl<'a, T: Real, S: Sink<'a, T>> Walker<'a, T, S> {
    fn walk_tile(&mut self, tile: &Tile, centres: &mut Vec<Centre<T>>) -> Result<()> {
        let (points, queries, rule) = (self.points, self.queries, self.rule);
        let by_place = self.needs == Needs::EachPairOnce;
        centres.clear();
        reserve(centres, tile.places.len())?;
        for place in tile.places.clone().filter(|&at| rule.is_centre(queries.atoms[at].index)) {
            let (atom, wrapped) = (queries.atoms[place], queries.cloud.position(place));
            centres.push(Centre {
                atom,
                wrapped,
                row: if by_place { place } else { atom.index as usize },
            });
        }
        if centres.is_empty() {
            return Ok(());
        }
        let system = &points.systems.list[tile.system.searched];
        let first_place = if by_place { tile.places.start } else { system.atoms.start };
        let grid = points.systems.grid(system);
        let apart = if system.atoms.len() <= FEW_ATOMS && system.mesh.shell_size() > USUAL_SHELL {
            let centres = centres.iter().map(|centre| centre.wrapped);
            points.cloud.furthest(system.atoms.clone(), centres, grid, rule.cutoff)
        } else {
            None
        };
        self.shell.find(points, system, tile.bins, first_place, apart)?;
        if self.sorts() {
            // Within one (i, j), shifts are in the order of their images.
            self.shell.runs.sort_unstable_by_key(|run| (Shift::pack(run.image), run.places.start));
        }
        self.meet_shell(grid, centres)
    }

    fn sorts(&self) -> bool {
        self.needs == Needs::SortedRows && self.shell.runs.len() <= MOST_SORTED_RUNS
    }

    fn meet_shell(&mut self, grid: &Grid, centres: &[Centre<T>]) -> Result<()> {
        let (points, rule) = (self.points, self.rule);
        let frame = Frame::new(
            centres.iter().map(|centre| centre.wrapped),
            grid,
            rule.cutoff,
            self.needs == Needs::EachPairOnce,
        );
        let (mut cursor, mut is_first) = (Cursor::default(), true);
        loop {
            let runs = &self.shell.runs;
            let is_last = self.candidates.gather(&points.cloud, runs, &frame, &mut cursor)?;
            if !is_last && centres.len() > 1 && self.needs == Needs::SortedRows {
                return centres.chunks(1).try_for_each(|centre| self.meet_shell(grid, centre));
            }
            let is_sorted = is_first && is_last && self.sorts();
            if is_sorted {
                self.candidates.sort_by_atom()?;
            }
            let sources = self.candidates.sources();
            if let Some(marks) = &mut self.marks {
                let lanes = sources[0].iter().map(|&place| points.cloud.atom(place));
                marks.start(centres.iter().map(|centre| centre.atom.index), lanes)?;
            }
            self.sink.add(&Round {
                centres,
                cell: grid.cell,
                is_first,
                is_last,
                is_sorted,
                rule,
                points,
                runs,
                frame: &frame,
                candidates: &self.candidates,
                marks: self.marks.as_ref(),
                sources,
            })?;
            if is_last {
                return Ok(());
            }
            is_first = false;
        }
    }
}
