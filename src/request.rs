//! A system and its options, checked once and in the form that both backends read.

use tch::{Device, Kind, Tensor};

use crate::argument::Argument;
use crate::error::{Error, Result};
use crate::ffi::torch::tchn_deterministic;
use crate::geometry::{Real, Vec3, squared_threshold};
use crate::limits::{Limit, MAX_ATOMS, MAX_PAIRS};
use crate::options::Options;
use crate::per_system::PerSystem;
use crate::selection::Selection;
use crate::system::{Pbc, System};

pub(crate) type Cell = [Vec3; 3];

/// How the pairs are laid out. Mirrors `Form` in `csrc/cuda/abi.h`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Unordered,
    /// In `(i, j, S)` order.
    Rows,
    /// The same, with the capacity counting the slots of each atom.
    Matrix,
    /// No pairs: each atom's bin.
    Bins,
}

pub(crate) struct Request {
    pub options: Options,
    pub form: Form,
    pub selection: Selection,
    pub device: Device,
    /// Of the positions and of the float outputs.
    pub kind: Kind,
    pub atoms: usize,
    /// Contiguous, of `kind`.
    pub positions: Tensor,
    pub cell: PerSystem<Cell>,
    pub pbc: PerSystem<[bool; 3]>,
    /// Contiguous int64.
    pub batch: Option<Tensor>,
    pub positions_want_gradient: bool,
    pub cell_wants_gradient: bool,
}

impl Request {
    pub fn new(system: &System, options: &Options) -> Result<Self> {
        options.validate()?;
        let positions = Argument::new("positions", system.positions)?;
        let (kind, device) = (positions.float_kind()?, positions.device);
        let &[atoms, 3] = positions.shape() else {
            return Err(positions.wrong_shape("[atoms, 3]"));
        };
        if atoms as usize > MAX_ATOMS {
            return Err(Limit::Atoms.into());
        }
        let cell = system.cell.map(|cell| Argument::new("cell", cell)).transpose()?;
        let selection = Selection::new(system, options, atoms, device)?;
        // Rows cannot be cut short, as NNPOps' overflow needs.
        let by_rows = options.sorted
            || options.max_neighbors.is_some()
            || selection.centers.is_some()
            || (tchn_deterministic() && !options.nnpops);
        let request = Self {
            form: if by_rows { Form::Rows } else { Form::Unordered },
            selection,
            options: options.clone(),
            device,
            kind,
            atoms: atoms as usize,
            positions: positions.plain(kind)?,
            cell: read_cell(cell.as_ref(), device)?,
            pbc: read_pbc(system.pbc.unwrap_or(cell.is_some().into()), device)?,
            batch: system.batch.map(|batch| read_batch(batch, atoms, device)).transpose()?,
            positions_want_gradient: positions.wants_gradient(),
            cell_wants_gradient: cell.as_ref().is_some_and(Argument::wants_gradient),
        };
        if cell.is_none() && request.pbc.host_values().as_flattened().contains(&true) {
            return Err(Error::argument("cell", "a cell, since pbc has a periodic axis", "none"));
        }
        request.check_system_counts()?;
        Ok(request)
    }

    /// `options.capacity` is the width.
    pub fn for_matrix(system: &System, options: &Options) -> Result<Self> {
        let any_width = Options { capacity: None, full: true, ..options.clone() };
        let mut request = Self { form: Form::Matrix, ..Self::new(system, &any_width)? };
        request.options.capacity = options.capacity;
        match options.capacity {
            Some(width) if width > i32::MAX as usize || width * request.atoms > MAX_PAIRS => {
                Err(Error::argument("width", format!("at most {MAX_PAIRS} slots in all"), width))
            }
            _ => Ok(request),
        }
    }

    /// The slots of the outputs, given the capacity or what the count found.
    pub fn slots(&self, capacity: usize) -> usize {
        if self.form == Form::Matrix { capacity * self.atoms } else { capacity }
    }

    /// Whether a pair within the cutoff may still be refused.
    pub fn tests_each_pair(&self) -> bool {
        self.options.nnpops || self.options.min_cutoff > 0.0 || self.selection.types.is_some()
    }

    fn check_system_counts(&self) -> Result<()> {
        if let (Some(cells), Some(rows)) = (self.cell.rows(), self.pbc.rows())
            && cells != rows
        {
            return Err(Error::argument("pbc", format!("{cells} rows, one for each cell"), rows));
        }
        match self.systems() {
            Some(systems) if systems != 1 && self.batch.is_none() => {
                let expected = format!("a batch index, since cell or pbc has {systems} systems");
                Err(Error::argument("batch", expected, "none"))
            }
            _ => Ok(()),
        }
    }

    /// The number of systems, when the cell or pbc is given for each.
    pub fn systems(&self) -> Option<usize> {
        self.cell.rows().or(self.pbc.rows())
    }

    /// The cell's gradient needs the shifts even if the caller does not.
    pub fn wants_shifts(&self) -> bool {
        self.options.shifts || self.cell_wants_gradient
    }

    /// A pair is listed when its squared distance is below this.
    pub fn threshold<T: Real>(&self) -> T {
        let cutoff = T::of(self.options.cutoff);
        squared_threshold(if self.options.nnpops { cutoff.next_up() } else { cutoff })
    }

    pub fn bytes_per_pair(&self) -> usize {
        2 * self.options.index_dtype.elt_size_in_bytes()
            + 4 * self.kind.elt_size_in_bytes()
            + if self.wants_shifts() { 12 } else { 0 }
    }
}

fn read_cell(cell: Option<&Argument>, device: Device) -> Result<PerSystem<Cell>> {
    let Some(cell) = cell else { return Ok(PerSystem::Shared(Cell::default())) };
    let kind = cell.float_kind()?;
    cell.require_host_or(device)?;
    let rows = match *cell.shape() {
        [3, 3] => None,
        [rows, 3, 3] => Some(rows as usize),
        _ => return Err(cell.wrong_shape("[3, 3] or [systems, 3, 3]")),
    };
    // SAFETY: either way, a system's values are three rows of three floats of `kind`.
    unsafe {
        if kind == Kind::Double {
            return PerSystem::read(cell, rows, kind, |cell: Cell| cell);
        }
        PerSystem::read(cell, rows, kind, |cell: [Vec3<f32>; 3]| cell.map(|r| r.map(f64::from)))
    }
}

fn read_pbc(pbc: Pbc, device: Device) -> Result<PerSystem<[bool; 3]>> {
    let pbc = match pbc {
        Pbc::Axes(axes) => return Ok(PerSystem::Shared(axes)),
        Pbc::Tensor(tensor) => Argument::new("pbc", tensor)?,
    };
    pbc.require_bool()?;
    pbc.require_host_or(device)?;
    let rows = match *pbc.shape() {
        [3] => None,
        [rows, 3] => Some(rows as usize),
        _ => return Err(pbc.wrong_shape("[3] or [systems, 3]")),
    };
    // SAFETY: a system's values are three one-byte bools.
    unsafe { PerSystem::read(&pbc, rows, Kind::Bool, |axes: [u8; 3]| axes.map(|axis| axis != 0)) }
}

pub(crate) fn read_batch(batch: &Tensor, atoms: i64, device: Device) -> Result<Tensor> {
    let batch = Argument::new("batch", batch)?;
    batch.index_kind()?;
    batch.require_device(device)?;
    batch.require_shape(&[atoms])?;
    batch.plain(Kind::Int64)
}
