//! A system and its options, checked once and in the form that both backends read.

use tch::{Device, Kind, Tensor};

use super::argument::Argument;
use super::declared::{Inputs, Options, System, needs_one_set, picks_in_rows, selects_pairs};
use super::lattices::Lattices;
use super::pbc::Pbc;
use super::queries::{CheckedQueries, Queries};
use super::tables::is_known_symmetric;
use crate::base::limits::{CUTOFFS, MAX_ATOMS, MAX_NEIGHBORS, MAX_PAIRS};
use crate::base::{Error, Limit, Result};
use crate::ffi::kernels::Format;
use crate::geometry::{Real, squared_threshold};
use crate::torch::is_deterministic;

/// The obstacle to `reverse` that is one to `triplets` too.
pub(crate) const HALF_LIST: &str = "a half list";

pub(crate) struct Request {
    /// An infinite cutoff has become the largest.
    pub options: Options,
    pub inputs: Inputs,
    /// Set for a search between two sets, whose rows are the queries'.
    pub queries: Option<CheckedQueries>,
    pub format: Format,
    /// A list's capacity or a matrix's width; `None` to count first.
    pub size: Option<usize>,
    pub device: Device,
    /// Of the positions and of the float outputs.
    pub kind: Kind,
    pub atoms: usize,
    /// The systems that the cell and the pbc each have a row for; `None` when one serves all.
    pub cell_rows: Option<usize>,
    pub pbc_rows: Option<usize>,
    /// The periodic axes, unless there is a pbc tensor.
    axes: [bool; 3],
    /// The rows of `type_cutoffs`, and the most that an entry may be: the cutoff, or its float32
    /// rounding if that is what the table can hold.
    pub type_count: usize,
    pub max_type_cutoff: f64,
    /// Of the pairs within the cutoff, keep those that NNPOps would list at this cutoff of its own.
    pub minimum_image: Option<f64>,
    /// On overflow, keep the pairs that fit instead of failing. Rows cannot be cut short.
    pub truncate: bool,
    pub positions_want_gradient: bool,
    pub cell_wants_gradient: bool,
}

impl Request {
    pub fn new(system: &System, options: &Options) -> Result<Self> {
        Self::with_positions_named("positions", system, options)
    }

    fn with_positions_named(name: &'static str, system: &System, given: &Options) -> Result<Self> {
        let is_unbounded = given.cutoff == f64::INFINITY && given.max_neighbors.is_some();
        let cutoff = if is_unbounded { *CUTOFFS.end() } else { given.cutoff };
        let options = &Options { cutoff, ..*given };
        check_numbers(options)?;
        let positions = Argument::new(name, system.positions)?;
        let (kind, device) = (positions.float_kind()?, positions.device);
        let &[atoms, 3] = positions.shape() else {
            return Err(positions.wrong_shape("[atoms, 3]"));
        };
        if atoms as usize > MAX_ATOMS {
            return Err(Limit::Atoms.into());
        }
        let inputs = Inputs::new(system, &positions)?;
        let rows = |table: Option<&Tensor>, dimensions| {
            table.filter(|table| table.dim() == dimensions).map(|table| table.size()[0] as usize)
        };
        let may_be_lopsided =
            options.full && inputs.type_cutoffs.as_ref().is_some_and(|t| !is_known_symmetric(t));
        let lacks_mirrors = may_be_lopsided || picks_in_rows(options, &inputs).is_some();
        let by_rows = options.sorted || lacks_mirrors || is_deterministic();
        let is_single = system.type_cutoffs.is_some_and(|table| table.kind() != Kind::Double);
        let rounded = if is_single { f64::from(options.cutoff as f32) } else { 0.0 };
        let cell = system.cell.map(|cell| Argument::new("cell", cell)).transpose()?;
        let request = Self {
            options: options.clone(),
            format: if by_rows { Format::Sorted } else { Format::Unordered },
            size: options.capacity,
            device,
            kind,
            atoms: atoms as usize,
            cell_rows: rows(inputs.cell.as_ref(), 3),
            pbc_rows: rows(inputs.pbc.as_ref(), 2),
            axes: match system.pbc {
                Some(Pbc::Axes(axes)) => axes,
                _ => [cell.is_some(); 3],
            },
            type_count: rows(inputs.type_cutoffs.as_ref(), 2).unwrap_or(0),
            max_type_cutoff: given.cutoff.max(rounded),
            minimum_image: None,
            truncate: false,
            positions_want_gradient: positions.wants_gradient(),
            cell_wants_gradient: cell.as_ref().is_some_and(Argument::wants_gradient),
            inputs,
            queries: None,
        };
        request.check_together().map(|()| request)
    }

    pub fn for_matrix(system: &System, options: &Options, width: Option<usize>) -> Result<Self> {
        if let Some(capacity) = options.capacity {
            let expected = "none for a matrix, which has a width";
            return Err(Error::argument("capacity", expected, capacity));
        }
        let request = Self::new(system, &options.clone().full(true))?;
        match width {
            Some(width) if width > i32::MAX as usize || width * request.atoms > MAX_PAIRS => {
                Err(Error::argument("width", format!("at most {MAX_PAIRS} slots in all"), width))
            }
            _ => Ok(Self { format: Format::Matrix, size: width, ..request }),
        }
    }

    pub fn for_two_sets(queries: &Queries, points: &System, options: &Options) -> Result<Self> {
        let request = Self::with_positions_named("points", points, &options.clone().full(true))?;
        if let Some(name) = needs_one_set(&request.options, &request.inputs) {
            return Err(Error::argument(name, "none in a search between two sets", "one"));
        }
        let queries = CheckedQueries::new(queries, &Argument::new("points", points.positions)?)?;
        // The derivatives join both sets into one.
        if queries.count + request.atoms > MAX_ATOMS {
            return Err(Limit::Atoms.into());
        }
        request.require_batch("query_batch", queries.batch.as_ref())?;
        Ok(Self { format: Format::Sorted, queries: Some(queries), ..request })
    }

    /// The search that a GPU makes first, for a list that is to be symmetric: sorted, with shifts
    /// and int32 indices. Only ties can overflow its size.
    pub fn before_symmetry(&self) -> Self {
        let without_ties = self.atoms * self.options.max_neighbors.unwrap_or(0);
        let room = |size: usize| match self.options.tie_tolerance {
            Some(_) => 2 * without_ties.max(self.slots(size)),
            None => without_ties,
        };
        Self {
            options: self.options.clone().shifts(true).index_dtype(Kind::Int),
            inputs: self.inputs.shallow_clone(),
            queries: None,
            format: Format::Sorted,
            size: self.size.map(|size| room(size).min(MAX_PAIRS)),
            ..*self
        }
    }

    fn check_together(&self) -> Result<()> {
        let refuse = |name, expected: &str, got: &str| Err(Error::argument(name, expected, got));
        let inputs = &self.inputs;
        if let Some(name) = picks_in_rows(&self.options, inputs).filter(|_| !self.options.full) {
            return refuse(name, "a full list, whose rows it selects in", "a half list");
        }
        let Options { max_neighbors, tie_tolerance, symmetrize, .. } = self.options;
        match (max_neighbors, tie_tolerance, symmetrize) {
            (None, Some(_), _) => {
                return refuse("tie_tolerance", "max_neighbors beside it", "none");
            }
            (None, _, Some(_)) => return refuse("symmetrize", "max_neighbors beside it", "none"),
            (.., Some(_)) if inputs.centers.is_some() => {
                return refuse("symmetrize", "a row for every atom", "centers");
            }
            _ => {}
        }
        if let Some(shifts) = &inputs.exclusion_shifts {
            if inputs.exclusions.is_none() {
                return refuse("exclusions", "the pairs that exclusion_shifts belong to", "none");
            }
            let shape = [self.exclusion_count() as i64, 3];
            Argument::new("exclusion_shifts", shifts)?.require_shape(&shape)?;
        }
        match (&inputs.types, &inputs.type_cutoffs) {
            (Some(_), None) => return refuse("type_cutoffs", "a table for the types", "none"),
            (None, Some(_)) => return refuse("types", "types for type_cutoffs", "none"),
            _ => {}
        }
        if inputs.cell.is_none() && self.lattices().any_is_periodic() {
            return refuse("cell", "a cell, since pbc has a periodic axis", "none");
        }
        match (self.cell_rows, self.pbc_rows) {
            (Some(cells), Some(rows)) if cells != rows => {
                refuse("pbc", &format!("{cells} rows, one for each cell"), &rows.to_string())
            }
            _ => self.require_batch("batch", inputs.batch.as_ref()),
        }
    }

    fn require_batch(&self, name: &'static str, batch: Option<&Tensor>) -> Result<()> {
        match self.systems() {
            Some(systems) if systems != 1 && batch.is_none() => {
                let expected = format!("a batch index, since cell or pbc has {systems} systems");
                Err(Error::argument(name, expected, "none"))
            }
            _ => Ok(()),
        }
    }

    /// The atoms or queries that `i` counts.
    pub fn rows(&self) -> usize {
        self.queries.as_ref().map_or(self.atoms, |queries| queries.count)
    }

    /// Each row's system.
    pub fn row_batch(&self) -> Option<&Tensor> {
        self.queries.as_ref().map_or(&self.inputs.batch, |queries| &queries.batch).as_ref()
    }

    pub fn exclusion_count(&self) -> usize {
        self.inputs.exclusions.as_ref().map_or(0, |pairs| pairs.numel() / 2)
    }

    pub fn lattices(&self) -> Lattices<'_> {
        Lattices::new(&self.inputs, self.axes)
    }

    /// The number of systems, when the cell or pbc is given for each.
    pub fn systems(&self) -> Option<usize> {
        self.cell_rows.or(self.pbc_rows)
    }

    /// The slots of the outputs, given the size asked for or found.
    pub fn slots(&self, size: usize) -> usize {
        if self.format == Format::Matrix { size * self.atoms } else { size }
    }

    /// Whether a pair within the cutoff may still be refused.
    pub fn tests_each_pair(&self) -> bool {
        self.minimum_image.is_some() || selects_pairs(&self.options, &self.inputs)
    }

    /// Why the list has no `reverse`.
    pub fn obstacle_to_reverse(&self) -> Option<&'static str> {
        if self.options.symmetrize.is_some() {
            return None;
        }
        (self.queries.as_ref().map(|_| "two sets"))
            .or(picks_in_rows(&self.options, &self.inputs))
            .or((!self.options.full).then_some(HALF_LIST))
            .or((!self.options.sorted).then_some("an unsorted list"))
    }

    /// The table that has to be symmetric too, for the list to have a `reverse`.
    pub fn table_for_reverse(&self) -> Option<&Tensor> {
        self.inputs.type_cutoffs.as_ref().filter(|_| self.options.symmetrize.is_none())
    }

    /// The cell's gradient needs the shifts even if the caller does not.
    pub fn wants_shifts(&self) -> bool {
        self.options.shifts || self.cell_wants_gradient
    }

    /// A pair is listed when its squared distance is below this.
    pub fn threshold<T: Real>(&self) -> T {
        squared_threshold(T::of(self.options.cutoff))
    }

    pub fn bytes_per_pair(&self) -> usize {
        2 * self.options.index_dtype.elt_size_in_bytes()
            + 4 * self.kind.elt_size_in_bytes()
            + if self.wants_shifts() { 12 } else { 0 }
    }
}

fn check_numbers(options: &Options) -> Result<()> {
    if !CUTOFFS.contains(&options.cutoff) {
        let (least, most) = CUTOFFS.into_inner();
        let expected = format!("a number from {least:e} to {most:e}, or inf with max_neighbors");
        return Err(Error::argument("cutoff", expected, format!("{:?}", options.cutoff)));
    }
    if !(0.0..=options.cutoff).contains(&options.min_cutoff) {
        return Err(Error::argument(
            "min_cutoff",
            "a number from 0 to the cutoff",
            options.min_cutoff,
        ));
    }
    if let Some(capacity) = options.capacity.filter(|&capacity| capacity > MAX_PAIRS) {
        return Err(Error::argument("capacity", format!("0 to {MAX_PAIRS}"), capacity));
    }
    if let Some(most) = options.max_neighbors.filter(|&most| most > MAX_NEIGHBORS) {
        return Err(Error::argument("max_neighbors", format!("0 to {MAX_NEIGHBORS}"), most));
    }
    if let Some(tolerance) = options.tie_tolerance.filter(|t| !(0.0..f64::INFINITY).contains(t)) {
        return Err(Error::argument("tie_tolerance", "a finite number, zero or more", tolerance));
    }
    if !matches!(options.index_dtype, Kind::Int | Kind::Int64) {
        let got = format!("{:?}", options.index_dtype);
        let (argument, expected) = ("index_dtype", "int32 or int64");
        return Err(Error::InvalidDtype { argument, expected, got });
    }
    Ok(())
}
