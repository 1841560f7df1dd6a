//! Labelled frames, and the statistics that put a model's outputs on their scale.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use examples_common::structure::{self, Structure};
use tch::Tensor;
use tch_neighbors::{Error, Options, System, neighbor_pairs};

/// A structure that is known to have atoms, an energy and forces.
#[derive(Debug)]
pub struct Frame {
    pub symbols: Vec<String>,
    pub positions: Vec<[f64; 3]>,
    /// Zero without a cell, when no axis is periodic.
    pub cell: [[f64; 3]; 3],
    pub pbc: [bool; 3],
    pub energy: f64,
    pub forces: Vec<[f64; 3]>,
}

#[derive(Debug)]
pub struct Dataset {
    pub training: Vec<Frame>,
    pub test: Vec<Frame>,
    /// Those of the training frames, sorted.
    pub elements: Vec<String>,
    /// What an atom of each element adds to the energy, by least squares.
    element_energies: Vec<f64>,
    /// The mean magnitude of a force component in training.
    pub force_scale: f64,
}

impl Dataset {
    pub fn read(data: &Path, test: Option<&Path>) -> Result<Self> {
        let (frames, name) = (read_frames(data)?, data.display());
        let dataset = if let Some(test) = test {
            Self::new(frames, read_frames(test)?)
        } else {
            ensure!(frames.len() > 1, "{name}: one frame is too few to hold any out; give --test");
            Self::split(frames)
        };
        ensure!(dataset.force_scale > 0.0, "{name}: every force in training is zero");
        let mut tested = dataset.test.iter().flat_map(|frame| &frame.symbols);
        if let Some(symbol) = tested.find(|symbol| !dataset.elements.contains(symbol)) {
            let name = test.unwrap_or(data).display();
            bail!("{name}: {symbol} is in a test frame, but in no training frame");
        }
        Ok(dataset)
    }

    /// Holds out every fifth frame, starting with the first.
    pub fn split(frames: Vec<Frame>) -> Self {
        let (mut training, mut test) = (Vec::new(), Vec::new());
        for (index, frame) in frames.into_iter().enumerate() {
            if index % 5 == 0 { &mut test } else { &mut training }.push(frame);
        }
        Self::new(training, test)
    }

    fn new(training: Vec<Frame>, test: Vec<Frame>) -> Self {
        let symbols = training.iter().flat_map(|frame| frame.symbols.iter().cloned());
        let elements = Vec::from_iter(BTreeSet::from_iter(symbols));
        let forces = Vec::from_iter(training.iter().flat_map(|frame| frame.forces.as_flattened()));
        Self {
            force_scale: forces.iter().map(|force| force.abs()).sum::<f64>() / forces.len() as f64,
            element_energies: fit_element_energies(&training, &elements),
            training,
            test,
            elements,
        }
    }

    pub fn element_index(&self, symbol: &str) -> usize {
        self.elements.partition_point(|element| element.as_str() < symbol)
    }

    /// What is left for the model to learn. Total energies are too large for float32.
    pub fn residual_energy(&self, frame: &Frame) -> f64 {
        let own =
            frame.symbols.iter().map(|symbol| self.element_energies[self.element_index(symbol)]);
        frame.energy - own.sum::<f64>()
    }
}

fn read_frames(path: &Path) -> Result<Vec<Frame>> {
    let frame = |(number, structure)| {
        labelled(structure).with_context(|| format!("{}: frame {number}", path.display()))
    };
    (1..).zip(structure::read(path)?).map(frame).collect()
}

fn labelled(structure: Structure) -> Result<Frame> {
    let Structure { symbols, positions, cell, pbc, energy, forces } = structure;
    ensure!(!positions.is_empty(), "there are no atoms");
    let energy = energy.context("there is no energy=... in the comment line")?;
    let forces = forces.context("there is no forces:R:3 in Properties")?;
    let frame = Frame { symbols, positions, cell: cell.unwrap_or_default(), pbc, energy, forces };
    check_geometry(&frame)?;
    Ok(frame)
}

/// In training, a fault would be reported by its place in a shuffled batch, not in the file.
fn check_geometry(frame: &Frame) -> Result<()> {
    const TOUCHING: f64 = 1e-4;
    let (positions, cell) =
        (Tensor::from_slice2(&frame.positions), Tensor::from_slice2(&frame.cell));
    let system = System::new(&positions).cell(&cell).pbc(frame.pbc);
    let pairs = match neighbor_pairs(&system, &Options::new(TOUCHING)) {
        Err(Error::InvalidCell { .. }) => {
            bail!("the periodic lattice vectors are zero or dependent")
        }
        list => list?.tensors()?.0,
    };
    if pairs.numel() > 0 {
        let [i, j] = [0, 1].map(|row| pairs.int64_value(&[row, 0]) + 1);
        bail!("atoms {i} and {j} are in the same place");
    }
    Ok(())
}

fn fit_element_energies(frames: &[Frame], elements: &[String]) -> Vec<f64> {
    let share = |frame: &Frame, element| {
        let atoms = frame.symbols.iter().filter(|&symbol| symbol == element).count();
        atoms as f64 / frame.symbols.len() as f64
    };
    let shares =
        frames.iter().map(|frame| Vec::from_iter(elements.iter().map(|e| share(frame, e))));
    let energies = frames.iter().map(|frame| frame.energy / frame.symbols.len() as f64);
    // The pseudo-inverse copes with frames that all have one composition.
    let fit = Tensor::from_slice2(&Vec::from_iter(shares))
        .pinverse(1e-10)
        .mv(&Tensor::from_slice(&Vec::from_iter(energies)));
    (0..elements.len() as i64).map(|element| fit.double_value(&[element])).collect()
}
