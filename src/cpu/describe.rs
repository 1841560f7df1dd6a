//! The binning itself, for users who walk it in a kernel of their own.

use tch::{Kind, Tensor};

use super::binning::Binned;
use super::memory::{collected, filled};
use crate::base::{Report, Result};
use crate::geometry::{Grid, Real};
use crate::layout::BinTables;
use crate::request::Request;

pub(crate) fn describe_bins(request: &Request) -> Result<(BinTables, Report)> {
    if request.kind == Kind::Double {
        describe_as::<f64>(request)
    } else {
        describe_as::<f32>(request)
    }
}

fn describe_as<T: Real>(request: &Request) -> Result<(BinTables, Report)> {
    let mut tables = BinTables::zeroed(request)?;
    let binned = Binned::<T>::new(request, request.options.cutoff)?;
    let report = Report::new(binned.as_ref().map(|_| 0).map_err(|&fault| fault), 0, false);
    tables.status = Tensor::f_from_slice(&report.words())?;
    if let Ok(binned) = binned {
        let mut places = filled([0; 3], 2 * request.atoms)?;
        for bucket in &binned.buckets {
            for atom in &binned.atoms[bucket.range()] {
                places[atom.index as usize] = bucket.bin.0;
                places[request.atoms + atom.index as usize] = atom.wrap.unpack().0;
            }
        }
        let grids =
            collected(binned.grids().map(|grid| grid.map(Grid::table).unwrap_or_default()))?;
        tables.places = Tensor::f_from_slice(places.as_flattened())?.f_view_as(&tables.places)?;
        tables.grids =
            Tensor::f_from_slice(grids.as_flattened().as_flattened())?.f_view_as(&tables.grids)?;
    }
    Ok((tables, report))
}
