//! Compares a model with the test frames, and with predicting zero.

use std::fmt;

use anyhow::Result;
use tch::{Device, Tensor};
use tch_neighbors::neighbor_pairs;

use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::model::Model;

const BATCH_SIZE: usize = 8;

/// Pairs of a reference value and its prediction.
#[derive(Debug, Default)]
pub struct Comparison {
    /// One for each force component.
    pub forces: Vec<(f64, f64)>,
    /// One for each frame: the residual energy per atom.
    pub energies: Vec<(f64, f64)>,
}

impl Comparison {
    pub fn new(model: &Model, dataset: &Dataset, device: Device) -> Result<Self> {
        let values = |tensor: &Tensor| Vec::<f64>::try_from(tensor.detach().flatten(0, -1));
        let mut comparison = Self::default();
        for frames in Vec::from_iter(&dataset.test).chunks(BATCH_SIZE) {
            let batch = Batch::new(frames, dataset, device);
            // The results are read at once, so the search may as well wait and size itself.
            let list = neighbor_pairs(&batch.system(), &model.options())?;
            let predicted = model.predict(&batch, list.outputs()?)?;
            let Self { forces, energies } = &mut comparison;
            forces.extend(values(&batch.forces)?.into_iter().zip(values(&predicted.forces)?));
            energies.extend(values(&batch.energies)?.into_iter().zip(values(&predicted.energies)?));
        }
        Ok(comparison)
    }
}

/// The mean absolute error of the predictions, and that of predicting zero.
pub fn mean_errors(pairs: &[(f64, f64)]) -> [f64; 2] {
    let model: f64 = pairs.iter().map(|(reference, predicted)| (reference - predicted).abs()).sum();
    let zero: f64 = pairs.iter().map(|(reference, _)| reference.abs()).sum();
    [model, zero].map(|total| total / pairs.len() as f64)
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [model, zero] = mean_errors(&self.forces);
        writeln!(out, "test force MAE: {model:.3} (predicting zero: {zero:.3})")?;
        let [model, zero] = mean_errors(&self.energies);
        write!(out, "test energy MAE per atom: {model:.4} (a constant per element: {zero:.4})")
    }
}
