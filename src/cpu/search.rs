//! Bins, counts, and then fills, so that every task writes straight into the outputs.

use std::mem::MaybeUninit;

use tch::{Device, Kind, Tensor};

use super::binning::Binned;
use super::budget::Budget;
use super::columns::{Columns, Index};
use super::memory;
use super::parallel::{for_each, ranges, running_sums, split};
use super::rule::Rule;
use super::sinks::{Rows, fill_sorted, fill_unsorted, row_lengths};
use crate::base::{Fault, FaultKind, Report, Result};
use crate::geometry::Real;
use crate::layout::{Frame, Outputs};
use crate::request::{Format, KeptBins, Request, Shape};

/// Without a capacity, a fault is the error; with one, it is in the report.
pub(crate) fn search(request: &Request, kept: Option<&mut KeptBins>) -> Result<(Outputs, Report)> {
    match (request.kind, request.options.index_dtype) {
        (Kind::Double, Kind::Int64) => search_as::<f64, i64>(request, kept),
        (Kind::Double, _) => search_as::<f64, i32>(request, kept),
        (_, Kind::Int64) => search_as::<f32, i64>(request, kept),
        _ => search_as::<f32, i32>(request, kept),
    }
}

fn search_as<T: Real, I: Index>(
    request: &Request,
    kept: Option<&mut KeptBins>,
) -> Result<(Outputs, Report)> {
    let rule = Rule::<T>::new(request)?;
    let Some(kept) = kept else {
        let binned = Binned::new(request, None)?;
        return list::<T, I>(request, &rule, binned.as_ref().map_err(|&fault| fault));
    };
    let shape = Shape::of(request, 0);
    let earlier = kept.on_host.take().filter(|(earlier, _)| *earlier == shape);
    let earlier = earlier.and_then(|(_, binned)| binned.downcast::<Binned<T>>().ok());
    let binned = match earlier.map_or(Ok(None), |binned| binned.refreshed(request, kept.skin))? {
        Some(binned) => Ok(binned),
        None => {
            kept.host_rebuilds += 1;
            Binned::new(request, Some(kept.skin))?
        }
    };
    let found = list::<T, I>(request, &rule, binned.as_ref().map_err(|&fault| fault));
    kept.on_host = binned.ok().map(|binned| (shape, Box::new(binned) as _));
    found
}

fn list<T: Real, I: Index>(
    request: &Request,
    rule: &Rule<T>,
    binned: Result<&Binned<T>, Fault>,
) -> Result<(Outputs, Report)> {
    let (options, is_matrix) = (&request.options, request.format == Format::Matrix);
    let budget = Budget::new(request.size.is_none().then(|| request.bytes_per_pair()));
    let (binned, lengths) = match binned.and_then(|binned| rule.check_types().map(|()| binned)) {
        Ok(binned) => match row_lengths(binned, rule, &budget)? {
            Some(lengths) => (Ok(binned), lengths),
            None => (Err(FaultKind::CountStopped.at(0)), Vec::new()),
        },
        Err(fault) => (Err(fault), Vec::new()),
    };
    let starts = running_sums(&lengths)?;

    let report = if is_matrix {
        let width = request.size.or(lengths.iter().max().copied()).unwrap_or(0);
        Report::of_matrix(binned.map(|_| &lengths[..]), width, request.atoms)
    } else {
        let found = binned.map(|_| starts[request.atoms]);
        Report::new(found, request.size.or(found.ok()).unwrap_or(0), request.truncate)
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
    let Some(binned) = binned.ok().filter(|_| report.fault == 0) else {
        columns.pad_from(0, request.atoms, [f64::NAN; 3])?;
        return Ok((outputs, report));
    };

    let rows = Rows { starts: &starts, width: is_matrix.then_some(capacity) };
    if rule.sorted {
        fill_sorted(binned, rule, rows, &mut columns)?;
    } else {
        fill_unsorted(binned, rule, &starts, &mut columns)?;
    }
    let padding = [options.cutoff, 0.0, 0.0];
    if is_matrix {
        columns.pad_rows(&lengths, capacity, padding)?;
    } else {
        columns.pad_from(report.count as usize, request.atoms, padding)?;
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
        Format::Sorted => request.atoms + 1,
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
