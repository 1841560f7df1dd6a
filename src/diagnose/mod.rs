//! Why there is no GPU, and choosing a device in the light of that.

mod diagnosis;
mod facts;

pub use diagnosis::{ChosenDevice, DeviceChoice, Diagnosis, choose_device, diagnose};
