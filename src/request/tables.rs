//! Checks the tables, which may be on the host or beside the positions.

use tch::{Device, Kind, Tensor};

use super::argument::{Argument, host_rows};
use crate::base::limits::{MAX_ATOMS, MAX_EXCLUSIONS, MAX_TYPES};
use crate::base::{Limit, Result};

pub(super) fn cell(cell: &Argument, device: Device) -> Result<Tensor> {
    let kind = cell.float_kind()?;
    cell.require_host_or(device)?;
    match *cell.shape() {
        [systems, 3, 3] if systems as usize > MAX_ATOMS => Err(Limit::Atoms.into()),
        [3, 3] | [_, 3, 3] => cell.plain(kind),
        _ => Err(cell.wrong_shape("[3, 3] or [systems, 3, 3]")),
    }
}

pub(super) fn pbc(pbc: &Argument, device: Device) -> Result<Tensor> {
    pbc.require_bool()?;
    pbc.require_host_or(device)?;
    match *pbc.shape() {
        [systems, 3] if systems as usize > MAX_ATOMS => Err(Limit::Atoms.into()),
        [3] | [_, 3] => pbc.plain(Kind::Bool),
        _ => Err(pbc.wrong_shape("[3] or [systems, 3]")),
    }
}

pub(super) fn type_cutoffs(table: &Argument, device: Device) -> Result<Tensor> {
    table.float_kind()?;
    table.require_host_or(device)?;
    match *table.shape() {
        [rows, columns] if rows == columns && rows <= MAX_TYPES => table.plain(Kind::Double),
        _ => Err(table.wrong_shape(&format!("[types, types], with at most {MAX_TYPES}"))),
    }
}

/// Whether the host can tell that checked `type_cutoffs` are symmetric.
pub(super) fn is_known_symmetric(table: &Tensor) -> bool {
    let types = table.size()[0] as usize;
    table.device() == Device::Cpu && {
        // SAFETY: `type_cutoffs` returns a contiguous, square float64 table.
        let entries = unsafe { host_rows::<f64>(table, types * types) };
        (0..types).all(|i| (0..i).all(|j| entries[i * types + j] == entries[j * types + i]))
    }
}

pub(super) fn exclusions(pairs: &Argument, device: Device) -> Result<Tensor> {
    pairs.index_kind()?;
    pairs.require_host_or(device)?;
    match *pairs.shape() {
        [2, ..=MAX_EXCLUSIONS] => pairs.plain(Kind::Int64),
        _ => Err(pairs.wrong_shape(&format!("[2, exclusions], with at most {MAX_EXCLUSIONS}"))),
    }
}

pub(super) fn exclusion_shifts(shifts: &Argument, device: Device) -> Result<Tensor> {
    let kind = shifts.index_kind()?;
    shifts.require_host_or(device)?;
    match *shifts.shape() {
        [_, 3] if kind == Kind::Int => shifts.plain(kind),
        // No pair has a shift near these bounds, while one that wrapped round could be any.
        [_, 3] => Ok(shifts.plain(kind)?.f_clamp(-(1 << 30), 1 << 30)?.f_to_kind(Kind::Int)?),
        _ => Err(shifts.wrong_shape("[exclusions, 3]")),
    }
}
