//! Indexes, counts, and then fills, so that every task writes straight into the outputs.

use tch::Kind;

use super::binning::Sets;
use super::budget::Budget;
use super::columns::Index;
use super::members::positions;
use super::nearest::Nearest;
use super::outputs::write_outputs;
use super::rule::Rule;
use super::sinks::{fill_sorted, fill_unsorted, row_lengths};
use crate::base::{Fault, FaultKind, Report, Result};
use crate::geometry::Real;
use crate::layout::Outputs;
use crate::request::{KeptBins, Request, Shape};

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
    if request.options.max_neighbors.is_some() {
        let budget = budget(request);
        let found = Nearest::<T>::find(request, &budget)?;
        return write_outputs::<T, I, _>(request, &budget, found, Nearest::write);
    }
    let Some(kept) = kept else {
        let binned = Sets::new(request, None)?;
        return list::<T, I>(request, binned.as_ref().map_err(|&fault| fault));
    };
    let shape = Shape::of(request, 0);
    let earlier = kept.on_host.take().filter(|(earlier, _)| *earlier == shape);
    let earlier = earlier.and_then(|(_, binned)| binned.downcast::<Sets<T>>().ok());
    let binned = match earlier.map_or(Ok(None), |binned| binned.refreshed(request, kept.skin))? {
        Some(binned) => Ok(binned),
        None => {
            kept.host_rebuilds += 1;
            Sets::new(request, Some(kept.skin))?
        }
    };
    let found = list::<T, I>(request, binned.as_ref().map_err(|&fault| fault));
    kept.on_host = binned.ok().map(|binned| (shape, Box::new(binned) as _));
    found
}

fn budget(request: &Request) -> Budget {
    Budget::new(request.size.is_none().then(|| request.bytes_per_pair()))
}

fn list<T: Real, I: Index>(
    request: &Request,
    sets: Result<&Sets<T>, Fault>,
) -> Result<(Outputs, Report)> {
    let budget = budget(request);
    let count = || -> Result<_> {
        let sets = match sets {
            Ok(sets) => sets,
            Err(fault) => return Ok(Err(fault)),
        };
        let rule = sound!(Rule::<T>::new(request));
        let lengths = row_lengths(sets, &rule, request.rows(), &budget)?;
        Ok(lengths.map(|lengths| (lengths, (sets, rule))).ok_or(FaultKind::CountStopped.at(0)))
    };
    write_outputs::<T, I, _>(request, &budget, count()?, |(sets, rule), rows, columns| {
        if rule.sorted {
            fill_sorted(sets, positions(request), &rule, rows, columns)
        } else {
            fill_unsorted(sets, &rule, rows.starts, columns)
        }
    })
}
