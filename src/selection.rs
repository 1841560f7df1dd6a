//! Which of the pairs within the cutoff are wanted, checked once.

use tch::{Device, Kind, Tensor};

use crate::argument::{Argument, host_rows};
use crate::error::{Error, Result};
use crate::limits::MAX_TYPES;
use crate::options::Options;
use crate::per_system::PerSystem;
use crate::system::System;

pub(crate) struct Types {
    /// Contiguous int64.
    pub of_atoms: Tensor,
    /// `count` rows of `count` float64.
    pub cutoffs: PerSystem<f64>,
    pub count: usize,
    /// The cutoff, or its float32 rounding if that is what the table can hold.
    pub max_cutoff: f64,
}

pub(crate) struct Selection {
    pub types: Option<Types>,
    /// Contiguous bool.
    pub centers: Option<Tensor>,
}

impl Selection {
    pub fn new(system: &System, options: &Options, atoms: i64, device: Device) -> Result<Self> {
        for (name, is_set) in [
            ("centers", system.centers.is_some()),
            ("max_neighbors", options.max_neighbors.is_some()),
        ] {
            if is_set && !options.full {
                return Err(Error::argument(
                    name,
                    "a full list, whose rows it selects in",
                    "a half list",
                ));
            }
        }
        let per_atom = |name, tensor| {
            let argument = Argument::new(name, tensor)?;
            argument.require_device(device)?;
            argument.require_shape(&[atoms]).map(|()| argument)
        };
        let centers = system.centers.map(|centers| {
            let centers = per_atom("centers", centers)?;
            centers.require_bool()?;
            centers.plain(Kind::Bool)
        });
        let types = match (system.types, system.type_cutoffs) {
            (None, None) => None,
            (Some(types), Some(table)) => {
                Some(Types::new(&per_atom("types", types)?, table, options.cutoff)?)
            }
            (Some(_), None) => {
                return Err(Error::argument("type_cutoffs", "a table for the types", "none"));
            }
            (None, Some(_)) => {
                return Err(Error::argument("types", "types for type_cutoffs", "none"));
            }
        };
        Ok(Self { types, centers: centers.transpose()? })
    }
}

impl Types {
    fn new(types: &Argument, table: &Tensor, cutoff: f64) -> Result<Self> {
        types.index_kind()?;
        let table = Argument::new("type_cutoffs", table)?;
        table.require_host_or(types.device)?;
        let count = match *table.shape() {
            [rows, columns] if rows == columns && rows <= MAX_TYPES => rows as usize,
            _ => {
                return Err(table.wrong_shape(&format!("[types, types], with at most {MAX_TYPES}")));
            }
        };
        let rounded =
            if table.float_kind()? == Kind::Float { f64::from(cutoff as f32) } else { cutoff };
        let values = table.plain(Kind::Double)?;
        let cutoffs = match table.device {
            // SAFETY: `plain` made it contiguous float64, and its shape was just checked.
            Device::Cpu => PerSystem::Host(unsafe { host_rows(&values, count * count) }.to_vec()),
            _ => PerSystem::Device(values, Some(count)),
        };
        Ok(Self {
            of_atoms: types.plain(Kind::Int64)?,
            cutoffs,
            count,
            max_cutoff: cutoff.max(rounded),
        })
    }
}
