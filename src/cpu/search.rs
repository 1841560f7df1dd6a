//! Bins, counts, and then fills, so that every task writes straight into the outputs.

use std::sync::Mutex;

use tch::{Kind, Tensor};

use super::binning::Binned;
use super::budget::Budget;
use super::columns::{Columns, Index};
use super::rule::Rule;
use super::{memory, rows, unordered};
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
    let Some(kept) = kept else {
        let binned = Binned::new(request, request.options.cutoff)?;
        return list::<T, I>(request, binned.as_ref().map_err(|&fault| fault));
    };
    let (shape, bin_width) = (Shape::of(request, 0), request.options.cutoff + kept.skin);
    let earlier = kept.on_host.take().filter(|(earlier, _)| *earlier == shape);
    let earlier = earlier.and_then(|(_, binned)| binned.downcast::<Binned<T>>().ok());
    let binned = match earlier.and_then(|binned| binned.refreshed(request, bin_width)) {
        Some(binned) => Ok(binned),
        None => {
            kept.host_rebuilds += 1;
            Binned::new(request, bin_width)?
        }
    };
    let found = list::<T, I>(request, binned.as_ref().map_err(|&fault| fault));
    kept.on_host = binned.ok().map(|binned| (shape, Box::new(binned) as _));
    found
}

fn list<T: Real, I: Index>(
    request: &Request,
    binned: Result<&Binned<T>, Fault>,
) -> Result<(Outputs, Report)> {
    let (options, rule) = (&request.options, Rule::<T>::new(request));
    let budget = Budget::new(request.size.is_none().then(|| request.bytes_per_pair()));
    let self_pairs = if options.self_pairs && !rule.by_rows { request.atoms } else { 0 };
    budget.spend(self_pairs, 0);
    let binned = binned.and_then(|binned| rule.check_types().map(|()| binned));
    let counts = match binned {
        Ok(binned) if rule.by_rows => rows::count(binned, rule, &budget)?,
        Ok(binned) => unordered::count(binned, rule, &budget)?,
        Err(_) => Vec::new(),
    };
    let binned = binned.and_then(|binned| {
        if budget.is_spent() { Err(FaultKind::CountStopped.at(0)) } else { Ok(binned) }
    });

    let report = if request.format == Format::Matrix {
        let width = request.size.or(counts.iter().max().copied()).unwrap_or(0);
        Report::of_matrix(binned.map(|_| &counts[..]), width, request.atoms)
    } else {
        let found = binned.map(|_| self_pairs + counts.iter().sum::<usize>());
        Report::new(found, request.size.or(found.ok()).unwrap_or(0), request.truncate)
    };
    if request.size.is_none() {
        report.outcome_within(budget.room())?;
    }
    let capacity = report.capacity as usize;
    memory::require(request.slots(capacity).saturating_mul(request.bytes_per_pair()))?;
    let frame = Frame {
        status: Tensor::f_from_slice(&report.words())?,
        rows: row_table(request, &counts, report)?,
    };
    let mut outputs = Outputs::allocate(request, capacity, frame)?;
    // SAFETY: `allocate` has just made them, on the CPU, of these types.
    let mut columns = unsafe { Columns::<T, I>::of(&mut outputs) };
    let Some(binned) = binned.ok().filter(|_| report.fault == 0) else {
        columns.pad((0..request.atoms as u32).cycle(), [f64::NAN; 3]);
        return Ok((outputs, report));
    };

    let padding = [options.cutoff, 0.0, 0.0];
    if rule.by_rows {
        let rows = memory::collected(counts.iter().enumerate().map(|(atom, &length)| {
            let row = columns.take_front(length);
            if request.format == Format::Matrix {
                columns.take_front(capacity - length).pad(std::iter::repeat(atom as u32), padding);
            }
            Mutex::new(row)
        }))?;
        rows::fill(binned, rule, &rows)?;
    } else {
        columns.take_front(self_pairs).pad(0.., [0.0; 3]);
        unordered::fill(binned, rule, &counts, &mut columns)?;
    }
    columns.pad(
        (0..request.atoms as u32).cycle().skip(report.count as usize % request.atoms),
        padding,
    );
    Ok((outputs, report))
}

/// After a failure the rows take every slot, so that reading by rows meets the NaN.
fn row_table(request: &Request, lengths: &[usize], report: Report) -> Result<Option<Tensor>> {
    let (failed, mut end) = (report.fault != 0, 0);
    let table = match request.format {
        Format::Unordered | Format::Bins => return Ok(None),
        Format::Matrix if failed => memory::filled(report.capacity, request.atoms)?,
        Format::Matrix => memory::collected(lengths.iter().map(|&length| length as i64))?,
        Format::Sorted => memory::collected((0..request.atoms + 1).map(|atom| {
            if atom > 0 {
                end = if failed { report.capacity } else { end + lengths[atom - 1] as i64 };
            }
            end
        }))?,
    };
    Ok(Some(Tensor::f_from_slice(&table)?))
}
