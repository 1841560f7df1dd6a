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
use crate::base::limits::MAX_PAIRS;
use crate::base::{FaultKind, Report, Result};
use crate::geometry::Real;
use crate::layout::Outputs;
use crate::request::Request;

/// Without a capacity, a fault is the error; with one, it is in the report.
pub(crate) fn search(request: &Request) -> Result<(Outputs, Report)> {
    let bytes_per_pair = request.size.is_none().then(|| request.bytes_per_pair());
    let budget = &Budget::new(bytes_per_pair, MAX_PAIRS);
    match (request.kind, request.options.index_dtype) {
        (Kind::Double, Kind::Int64) => search_as::<f64, i64>(request, budget),
        (Kind::Double, _) => search_as::<f64, i32>(request, budget),
        (_, Kind::Int64) => search_as::<f32, i64>(request, budget),
        _ => search_as::<f32, i32>(request, budget),
    }
}

fn search_as<T: Real, I: Index>(request: &Request, budget: &Budget) -> Result<(Outputs, Report)> {
    if request.options.max_neighbors.is_some() {
        let found = Nearest::<T>::find(request, budget)?;
        return write_outputs::<T, I, _>(request, budget, found, Nearest::write);
    }
    let sets = Sets::<T>::new(request)?;
    let count = || -> Result<_> {
        let sets = match &sets {
            Ok(sets) => sets,
            Err(fault) => return Ok(Err(*fault)),
        };
        let rule = sound!(Rule::<T>::new(request));
        let lengths = row_lengths(sets, &rule, request.rows(), budget)?;
        Ok(lengths.map(|lengths| (lengths, (sets, rule))).ok_or(FaultKind::CountStopped.at(0)))
    };
    write_outputs::<T, I, _>(request, budget, count()?, |(sets, rule), rows, columns| {
        if rule.sorted {
            fill_sorted(sets, positions(request), &rule, rows, columns)
        } else {
            fill_unsorted(sets, &rule, rows.starts, columns)
        }
    })
}
