//! The inputs. Unless its name says otherwise, each is float32 with cutoff 5, a half list and
//! int32 indices, on uniform random atoms at density 0.1.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tch::{Device, Kind, Tensor};
use tch_neighbors::{Algorithm, Options, System};

pub const USUAL: &str = "molecule-64 liquid-1k liquid-10k dhfr liquid-100k liquid-1M liquid-1M+full \
    liquid-1M+full+sorted liquid-1M+backward molecules crystals liquid-1M+triclinic liquid-1M+f64 liquid-1M+exact \
    liquid-1M+exact+int64 liquid-1M+cutoff3 liquid-1M+cutoff10 liquid-10M liquid-20k \
    liquid-20k+stray liquid-20k+vacuum liquid-20k+unreduced mixed";

pub struct Workload {
    pub positions: Tensor,
    cell: Option<Tensor>,
    batch: Option<Tensor>,
    pub options: Options,
    pub exact: bool,
    pub backward: bool,
}

fn side_for(atoms: i64) -> f64 {
    (atoms as f64 * 10.0).cbrt()
}

fn parse_count(text: &str) -> Result<i64> {
    let digits = text.replace('k', "000").replace('M', "000000");
    digits.parse().with_context(|| format!("{text:?} is no count"))
}

impl Workload {
    /// A base such as `liquid-10k` or `crystals-256x24`, then any `+change`s.
    pub fn named(name: &str, data: &Path, device: Device) -> Result<Self> {
        tch::manual_seed(0);
        let mut words = name.split('+');
        let mut workload = match words.next().unwrap_or(name) {
            "dhfr" => Self::read(&data.join("5dfr_solv-cube_equil.pdb"))?,
            "molecules" => Self::random(&[32; 1024], false),
            "crystals" => Self::random(&[24; 256], true),
            "mixed" => Self::random(&[&[100_000][..], &[24; 1000]].concat(), true),
            base => {
                let (family, size) = base.split_once('-').context("unknown workload")?;
                let (systems, atoms) = size.split_once('x').unwrap_or(("1", size));
                let sizes = vec![parse_count(atoms)?; parse_count(systems)? as usize];
                Self::random(&sizes, !family.starts_with("molecule"))
            }
        };
        let mut kind = Kind::Float;
        let mut changes: Vec<_> = words.collect();
        // A cutoff starts the options afresh, so it goes first.
        changes.sort_by_key(|change| !change.starts_with("cutoff"));
        for change in changes {
            if change == "f64" {
                kind = Kind::Double;
            } else {
                workload = workload.changed(change)?;
            }
        }
        let place = |tensor: Tensor| tensor.to_kind(kind).to(device);
        Ok(Self {
            positions: place(workload.positions).set_requires_grad(workload.backward),
            cell: workload.cell.map(place),
            batch: workload.batch.map(|batch| batch.to(device)),
            ..workload
        })
    }

    pub fn system(&self) -> System<'_> {
        let system = self.cell.iter().fold(System::new(&self.positions), System::cell);
        self.batch.iter().fold(system, System::batch)
    }

    fn new(positions: Tensor, cell: Option<Tensor>, batch: Option<Tensor>) -> Self {
        let options = Options::new(5.0).index_dtype(Kind::Int);
        Self { positions, cell, batch, options, exact: false, backward: false }
    }

    fn random(sizes: &[i64], periodic: bool) -> Self {
        let sides = Tensor::from_slice(&sizes.iter().map(|&n| side_for(n)).collect::<Vec<_>>());
        let batch = Tensor::repeat_interleave(&Tensor::from_slice(sizes), None);
        let fractions = Tensor::rand([batch.size()[0], 3], tch::kind::DOUBLE_CPU);
        let cell = (sides.view([-1, 1, 1]) * Tensor::eye(3, tch::kind::DOUBLE_CPU)).squeeze_dim(0);
        let positions = fractions * sides.index_select(0, &batch).unsqueeze(1);
        Self::new(positions, periodic.then_some(cell), (sizes.len() > 1).then_some(batch))
    }

    fn read(file: &Path) -> Result<Self> {
        let frame = examples_common::structure::read(file)?.remove(0);
        let cell = frame.cell.map(|cell| Tensor::from_slice2(&cell));
        Ok(Self::new(Tensor::from_slice2(&frame.positions), cell, None))
    }

    fn changed(mut self, change: &str) -> Result<Self> {
        let mixed = |cell: Option<Tensor>, rows: [[f64; 3]; 3]| {
            cell.map(|cell| Tensor::from_slice2(&rows).matmul(&cell))
        };
        match change {
            "full" => self.options = self.options.full(true),
            "sorted" => self.options = self.options.sorted(true),
            "nearest12" => self.options = self.options.full(true).max_neighbors(12),
            "cells" => self.options = self.options.algorithm(Algorithm::CellList),
            "allpairs" => self.options = self.options.algorithm(Algorithm::AllPairs),
            "shifts" => self.options = self.options.shifts(true),
            "int64" => self.options = self.options.index_dtype(Kind::Int64),
            "cutoff3" => self.options = Options::new(3.0).index_dtype(Kind::Int),
            "cutoff10" => self.options = Options::new(10.0).index_dtype(Kind::Int),
            "exact" => self.exact = true,
            "backward" => self.backward = true,
            "triclinic" => {
                let shear = [[1.0, 0.0, 0.0], [0.3, 1.0, 0.0], [-0.2, 0.4, 1.0]];
                self.positions = self.positions.matmul(&Tensor::from_slice2(&shear));
                self.cell = mixed(self.cell, shear);
            }
            "unreduced" => {
                self.cell = mixed(self.cell, [[1.0, 0.0, 0.0], [5.0, 1.0, 0.0], [-3.0, 7.0, 1.0]]);
            }
            "vacuum" => self.cell = Some(Tensor::eye(3, tch::kind::DOUBLE_CPU) * 1e4),
            "stray" => {
                drop(self.positions.get(0).fill_(1e6));
                self.cell = None;
            }
            other => bail!("unknown change {other:?}"),
        }
        Ok(self)
    }
}
