//! Turns the rows' lengths into a report and outputs, and pads what a search leaves.

use std::mem::MaybeUninit;

use tch::{Device, Kind, Tensor};

use super::budget::Budget;
use super::columns::{Columns, Index};
use super::memory;
use super::parallel::{for_each, ranges, running_sums, split};
use super::sinks::Rows;
use crate::base::{Fault, Report, Result};
use crate::geometry::Real;
use crate::layout::{Frame, Outputs};
use crate::request::{Format, Request};

/// `counted` has each row's length, and what `fill` needs to write the rows if they fit.
pub(super) fn write_outputs<T: Real, I: Index, Found>(
    request: &Request,
    budget: &Budget,
    counted: Result<(Vec<usize>, Found), Fault>,
    fill: impl FnOnce(Found, Rows, &mut Columns<T, I>) -> Result<()>,
) -> Result<(Outputs, Report)> {
    let (is_matrix, sets) = (request.format == Format::Matrix, [request.rows(), request.atoms]);
    let (lengths, found) = match counted {
        Ok((lengths, found)) => (lengths, Ok(found)),
        Err(fault) => (Vec::new(), Err(fault)),
    };
    let (starts, sound) = (running_sums(&lengths)?, found.as_ref().map_err(|&fault| fault));

    let report = if is_matrix {
        let width = request.size.or(lengths.iter().max().copied()).unwrap_or(0);
        Report::of_matrix(sound.map(|_| &lengths[..]), width, request.atoms)
    } else {
        let pairs = sound.map(|_| starts[lengths.len()]);
        Report::new(pairs, request.size.or(pairs.ok()).unwrap_or(0), request.truncate)
    };
    if request.size.is_none() {
        report.outcome_within(budget.room())?;
    }
    let capacity = report.capacity as usize;
    // The budget has vouched for a list without padding.
    if is_matrix || request.size.is_some() {
        memory::require(request.slots(capacity).saturating_mul(request.bytes_per_pair()))?;
    }
    let frame = Frame {
        status: Tensor::f_from_slice(&report.words())?,
        rows: row_table(request, if is_matrix { &lengths } else { &starts }, report)?,
    };
    let mut outputs = Outputs::allocate(request, capacity, frame)?;
    // SAFETY: `allocate` has just made them, on the CPU, of these types.
    let mut columns = unsafe { Columns::<T, I>::of(&mut outputs) }?;
    let Some(found) = found.ok().filter(|_| report.fault == 0) else {
        columns.pad_from(0, sets, [f64::NAN; 3])?;
        return Ok((outputs, report));
    };

    fill(found, Rows { starts: &starts, width: is_matrix.then_some(capacity) }, &mut columns)?;
    let padding = [request.options.cutoff, 0.0, 0.0];
    if is_matrix {
        columns.pad_rows(&lengths, capacity, padding)?;
    } else {
        columns.pad_from(report.count as usize, sets, padding)?;
    }
    Ok((outputs, report))
}

/// A matrix's lengths or a sorted list's offsets, which are `values` unless the search failed.
/// Then the rows take every slot, so that reading by rows meets the NaN.
fn row_table(request: &Request, values: &[usize], report: Report) -> Result<Option<Tensor>> {
    let format = request.format;
    let length = match format {
        Format::Unordered | Format::Bins => return Ok(None),
        Format::Matrix => request.atoms,
        Format::Sorted => request.rows() + 1,
    };
    let value = |row: usize| match (report.fault, format, row) {
        (0, ..) => values[row] as i64,
        (_, Format::Sorted, 0) => 0,
        _ => report.capacity,
    };
    let table = Tensor::f_empty([length as i64], (Kind::Int64, Device::Cpu))?;
    // SAFETY: it is fresh, with this many int64, and a search has at least one atom.
    let out: &mut [MaybeUninit<i64>] =
        unsafe { std::slice::from_raw_parts_mut(table.data_ptr().cast(), length) };
    for_each(
        ranges(length).zip(split(out, ranges(length).map(|rows| rows.len()))),
        |(rows, out)| {
            rows.zip(out).for_each(|(row, out)| *out = MaybeUninit::new(value(row)));
            Ok(())
        },
    )?;
    Ok(Some(table))
}
