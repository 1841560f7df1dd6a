//! Checks the small tables, which may be on the host or beside the positions.

use tch::{Device, Kind, Tensor};

use super::argument::Argument;
use crate::base::limits::{MAX_ATOMS, MAX_TYPES};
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
