//! The `--device` flag that every example takes.

use tch::Device;
use tch_neighbors::{DeviceChoice, Result, choose_device};

#[derive(clap::Args)]
pub struct DeviceFlag {
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl DeviceFlag {
    /// Says which device it chose, and why if that is not a GPU.
    pub fn choose(&self) -> Result<Device> {
        let chosen = choose_device(self.device)?;
        println!("device: {chosen}");
        Ok(chosen.device)
    }
}
