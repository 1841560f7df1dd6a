//! The binning itself, for users who walk it in a kernel of their own.

use tch::{Kind, Tensor};

use super::binning::Systems;
use super::members::Members;
use super::memory::collected;
use super::parallel::tabulate;
use crate::base::{Fault, Report, Result};
use crate::geometry::{Grid, Place, Real};
use crate::layout::BinTables;
use crate::request::Request;

pub(crate) fn describe_bins(request: &Request) -> Result<(BinTables, Report)> {
    if request.kind == Kind::Double {
        describe_as::<f64>(request)
    } else {
        describe_as::<f32>(request)
    }
}

fn locate<T: Real>(request: &Request) -> Result<Result<(Systems, Vec<Place>), Fault>> {
    let set = sound!(Members::<T>::points(request));
    let systems = sound!(Systems::new(request, &set.spans, request.options.cutoff, false));
    Ok(systems.locate(&set)?.map(|places| (systems, places)))
}

fn describe_as<T: Real>(request: &Request) -> Result<(BinTables, Report)> {
    let mut tables = BinTables::zeroed(request)?;
    let located = locate::<T>(request)?;
    let report = Report::new(located.as_ref().map(|_| 0).map_err(|&fault| fault), 0, false);
    tables.status = Tensor::f_from_slice(&report.words())?;
    if let Ok((systems, located)) = located {
        let places = tabulate(2 * located.len(), |row| match row.checked_sub(located.len()) {
            None => [0, 1, 2].map(|axis| located[row].bin.along(axis)),
            Some(atom) => located[atom].wrap.unpack().0,
        })?;
        let grids =
            collected(systems.grids().map(|grid| grid.map(Grid::table).unwrap_or_default()))?;
        tables.places = Tensor::f_from_slice(places.as_flattened())?.f_view_as(&tables.places)?;
        tables.grids =
            Tensor::f_from_slice(grids.as_flattened().as_flattened())?.f_view_as(&tables.grids)?;
    }
    Ok((tables, report))
}
