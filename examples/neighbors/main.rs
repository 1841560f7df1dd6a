//! Counts the pairs in a structure, and times the search.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use examples_common::structure::{self, Structure};
use tch::{Cuda, Device, Kind, Tensor};
use tch_neighbors::{Options, System, neighbor_pairs};

/// Counts the pairs in a structure, and times the search.
#[derive(Parser)]
struct Arguments {
    /// A PDB or extended XYZ file, whose frames form one batch [default: a silicon crystal]
    file: Option<PathBuf>,
    /// In the file's unit of length
    #[arg(long, default_value_t = 5.0, allow_negative_numbers = true)]
    cutoff: f64,
    /// List each pair in both directions
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    device: DeviceFlag,
}

fn main() -> ExitCode {
    cli::exit_code(run(&cli::start()))
}

/// Returns the number of pairs.
fn run(arguments: &Arguments) -> anyhow::Result<i64> {
    let device = arguments.device.choose()?;
    let frames = match &arguments.file {
        Some(file) => structure::read(file)?,
        None => vec![silicon(10)],
    };
    let positions: Vec<_> = frames.iter().flat_map(|frame| frame.positions.clone()).collect();
    let cells: Vec<_> = frames.iter().flat_map(|frame| frame.cell.unwrap_or_default()).collect();
    let pbc: Vec<_> = frames.iter().flat_map(|frame| frame.pbc).collect();
    let batch: Vec<i64> =
        (0..).zip(&frames).flat_map(|(at, f)| vec![at; f.positions.len()]).collect();

    let rows =
        |rows: &[[f64; 3]]| Tensor::from_slice(rows.as_flattened()).view([rows.len() as i64, 3]);
    let positions = rows(&positions).to_kind(Kind::Float).to(device);
    let cells = rows(&cells).view([-1, 3, 3]).to(device);
    let pbc = Tensor::from_slice(&pbc).view([-1, 3]).to(device);
    let batch = Tensor::from_slice(&batch).to(device);
    let system = System::new(&positions).cell(&cells).pbc(&pbc);
    let system = if frames.len() > 1 { system.batch(&batch) } else { system };

    let options = Options::new(arguments.cutoff).full(arguments.full);
    let pairs = neighbor_pairs(&system, &options)?.count()?.int64_value(&[]);
    println!("systems: {}\natoms: {}\npairs: {pairs}", frames.len(), batch.numel());

    let (options, start, mut calls) = (options.capacity(pairs as usize), Instant::now(), 0);
    while calls == 0 || start.elapsed().as_millis() < 200 {
        neighbor_pairs(&system, &options)?.status().check()?;
        calls += 1;
    }
    if let Device::Cuda(index) = device {
        Cuda::synchronize(index as i64);
    }
    println!("time: {:.1?} for a checked call, averaged over {calls}", start.elapsed() / calls);
    Ok(pairs)
}

/// `repeats` unit cells of the diamond structure along each axis.
fn silicon(repeats: usize) -> Structure {
    const LATTICE_CONSTANT: f64 = 5.431;
    let quarters = 4 * repeats;
    let grid =
        (0..quarters.pow(3)).map(|n| [n % quarters, n / quarters % quarters, n / quarters.pow(2)]);
    let positions: Vec<_> = grid
        .filter(|[x, y, z]| x % 2 == y % 2 && y % 2 == z % 2 && (x + y + z) % 4 < 2)
        .map(|site| site.map(|steps| steps as f64 * LATTICE_CONSTANT / 4.0))
        .collect();
    let side = repeats as f64 * LATTICE_CONSTANT;
    Structure {
        symbols: vec!["Si".into(); positions.len()],
        positions,
        cell: Some([[side, 0.0, 0.0], [0.0, side, 0.0], [0.0, 0.0, side]]),
        pbc: [true; 3],
        energy: None,
        forces: None,
    }
}

#[test]
fn the_commands_in_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    let across_a_face = "2\nLattice='20 0 0 0 20 0 0 0 20'\nH 0.5 0 0\nH 19.5 0 0\n";
    std::fs::write(folder.path().join("data.xyz"), across_a_face).unwrap();
    let commands = examples_common::manual::commands("neighbors", &[], folder.path());
    let pairs = Vec::from_iter(commands.iter().map(|arguments| run(arguments).unwrap()));
    // Silicon has shells of 4, 12 and 12 atoms within 5 Å.
    assert_eq!(pairs, [8000 * 28 / 2, 1]);
}
