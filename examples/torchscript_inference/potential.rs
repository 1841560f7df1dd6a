//! One potential, saved in two ways.

use std::path::Path;

use anyhow::{Result, bail};
use tch::{CModule, Device, IValue, Tensor};
use tch_neighbors::{NeighborStatus, Package};

/// Written by `generate.py`.
const MODEL: &[u8] = include_bytes!("model.pt");
const CAPACITY: i64 = 4000;

pub struct Prediction {
    pub energy: Tensor,
    pub forces: Tensor,
    pub status: NeighborStatus,
}

pub enum Potential {
    Script(CModule),
    Package(Package),
}

impl Potential {
    pub fn script(device: Device) -> Result<Self> {
        tch_neighbors::register()?;
        Ok(Self::Script(CModule::load_data_on_device(&mut { MODEL }, device)?))
    }

    pub fn package(path: &Path, device: Device) -> Result<Self> {
        Ok(Self::Package(Package::load(path, device)?))
    }

    /// Never waits for the GPU: the model leaves the check to us.
    pub fn predict(&mut self, positions: &Tensor, cell: &Tensor) -> Result<Prediction> {
        let (energy, forces, status): (Tensor, Tensor, Tensor) = match self {
            Self::Script(model) => {
                let [positions, cell] =
                    [positions, cell].map(|t| IValue::Tensor(t.shallow_clone()));
                let inputs = [positions, cell, IValue::Int(CAPACITY), IValue::Bool(false)];
                model.forward_is(&inputs)?.try_into()?
            }
            Self::Package(package) => match <[_; 4]>::try_from(package.run(&[positions, cell])?) {
                Ok([energy, forces, _stress, status]) => (energy, forces, status),
                Err(other) => bail!("expected package.py's four outputs, got {}", other.len()),
            },
        };
        Ok(Prediction { energy, forces, status: NeighborStatus::watch(&status)? })
    }
}
