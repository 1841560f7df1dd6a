//! Divides one system into compact parts of equal size, by halving it along its longest extent.
//!
//! Ranks must agree without talking, even on unlike devices. So every step is a single rounded
//! operation, a comparison or a stable sort.

use std::ops::Range;

use tch::{Device, Kind, Tensor};

use crate::base::{Error, Report, Result};
use crate::geometry::slicing_axes;
use crate::request::{Argument, Options, Pbc, Request, System};

const MAX_PARTS: usize = 1 << 16;

/// Each atom's part. With `only`, the atoms of the other parts get -1, which is less work.
pub(crate) fn partition(system: &System, parts: usize, only: Option<usize>) -> Result<Tensor> {
    if !(1..=MAX_PARTS).contains(&parts) {
        return Err(Error::argument("parts", format!("1 to {MAX_PARTS}"), parts));
    }
    if let Some(part) = only.filter(|&part| part >= parts) {
        return Err(Error::argument("part", format!("0 to {}", parts - 1), part));
    }
    if system.batch.is_some() {
        return Err(Error::argument("batch", "none, since one system is divided", "one"));
    }
    let coordinates = coordinates(system)?;
    let (atoms, options) = (coordinates.size()[1], (Kind::Int64, coordinates.device()));
    let owners = Tensor::f_full([atoms], -1, options)?;
    let mut cutter = Cutter { coordinates, owners, atoms: atoms as usize, parts, only };
    cutter.cut(&Tensor::f_arange(atoms, options)?, 0..parts)?;
    Ok(cutter.owners)
}

/// `[3, atoms]` float64, in lengths, and wrapped into the cell. What is not finite counts as zero.
fn coordinates(system: &System) -> Result<Tensor> {
    let on_host = |name, table: &Tensor| {
        Argument::new(name, table)?;
        Ok::<_, Error>(table.f_detach()?.f_to(Device::Cpu)?)
    };
    let cell = system.cell.map(|cell| on_host("cell", cell)).transpose()?;
    let axes = system.pbc.and_then(Pbc::tensor).map(|pbc| on_host("pbc", pbc)).transpose()?;
    let pbc = axes.as_ref().map(Pbc::Tensor).or(system.pbc);
    let plain = System { cell: cell.as_ref(), pbc, ..System::new(system.positions) };
    let request = Request::new(&plain, &Options::new(1.0))?;
    let periodic = request.lattices().pbc(0);
    let axes = slicing_axes(request.lattices().cell(0), periodic);
    let axes = axes
        .or_else(|kind| Report::new(Err(kind.at(0)), 0, false).outcome().map(|_| <_>::default()))?;

    let positions = request.inputs.positions.f_detach()?.f_to_kind(Kind::Double)?;
    let along = |a: usize| {
        let term = |k: usize| positions.f_select(1, k as i64)?.f_mul_scalar(axes[a].0[k]);
        let units = term(0)?.f_add(&term(1)?)?.f_add(&term(2)?)?;
        let units = if periodic[a] { units.f_sub(&units.f_floor()?)? } else { units };
        // Adding zero leaves no negative zero for a sort to tell apart.
        units.f_mul_scalar(1.0 / axes[a].length())?.f_nan_to_num(0.0, 0.0, 0.0)?.f_add_scalar(0.0)
    };
    Ok(Tensor::f_stack(&[along(0)?, along(1)?, along(2)?], 0)?)
}

struct Cutter {
    coordinates: Tensor,
    owners: Tensor,
    atoms: usize,
    parts: usize,
    only: Option<usize>,
}

impl Cutter {
    /// `members` are the atoms of these parts.
    fn cut(&mut self, members: &Tensor, parts: Range<usize>) -> Result<()> {
        let middle = parts.start.midpoint(parts.end);
        let [start, split, end] =
            [parts.start, middle, parts.end].map(|part| (self.atoms * part / self.parts) as i64);
        if start == end || self.only.is_some_and(|only| !parts.contains(&only)) {
            return Ok(());
        }
        if parts.len() == 1 {
            return Ok(self.owners.f_index_fill_(0, members, parts.start as i64).map(drop)?);
        }
        let own = self.coordinates.f_index_select(1, members)?;
        let (low, high) = own.f_aminmax(1, false)?;
        let longest = high.f_sub(&low)?.f_argmax(0, true)?;
        let (_, order) =
            own.f_index_select(0, &longest)?.f_get(0)?.f_sort_stable(true, 0, false)?;
        let members = members.f_index_select(0, &order)?;
        self.cut(&members.f_narrow(0, 0, split - start)?, parts.start..middle)?;
        self.cut(&members.f_narrow(0, split - start, end - split)?, middle..parts.end)
    }
}
