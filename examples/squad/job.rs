//! A whole training run: epochs, checkpoints and the plot of the loss.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use examples_common::cli;
use examples_common::device::DeviceFlag;
use examples_common::plot::{Plot, Series};

use crate::adamw::AdamW;
use crate::checkpoint::{self, Fingerprint};
use crate::reader::Reader;
use crate::split::DataFlags;
use crate::train::{Settings, Trainer};

/// The flags of both models.
#[derive(clap::Args)]
pub struct Job {
    #[command(flatten)]
    pub settings: Settings,
    /// The capacity to start with; it grows on overflow
    #[arg(long, default_value_t = 12, value_parser = cli::up_to(1000))]
    slots_per_token: usize,
    /// Stop after this epoch, to go on later with --resume
    #[arg(long, value_name = "EPOCH", value_parser = cli::up_to(1_000_000))]
    stop_after: Option<usize>,
    /// Go on from a checkpoint, given the same data and settings
    #[arg(long, value_name = "CHECKPOINT")]
    pub resume: Option<PathBuf>,
    /// The folder for everything that is written
    #[arg(long, default_value = "out")]
    pub out: PathBuf,
    #[command(flatten)]
    pub device: DeviceFlag,
    #[command(flatten)]
    pub data: DataFlags,
}

impl Job {
    /// Without a fingerprint of the examples, it starts afresh and saves no checkpoint.
    pub fn train<R: Reader>(
        &self,
        model: R,
        optimizer: AdamW,
        examples: &[R::Example],
        fingerprint: Option<&Fingerprint>,
    ) -> Result<Trainer<R>> {
        let mut trainer = Trainer::new(self.settings, model, optimizer, self.slots_per_token);
        if let Some((path, data)) = self.resume.as_ref().zip(fingerprint) {
            checkpoint::load(path, &mut trainer, data)?;
            println!("resumed: {} after epoch {}", path.display(), trainer.losses.len());
        }

        println!("\n{}", trainer.model.name());
        let last_epoch = self.stop_after.unwrap_or(usize::MAX).min(self.settings.epochs);
        let epochs = trainer.losses.len() + 1..=last_epoch;
        let steps = epochs.clone().count() * examples.len().div_ceil(self.settings.batch_size);
        let bar = cli::progress("training", steps);
        let start = Instant::now();
        for epoch in epochs {
            let summary = trainer.run_epoch(examples, || bar.inc(1))?;
            bar.suspend(|| println!("epoch {epoch:>2}: {summary}"));
            if let Some(data) = fingerprint {
                checkpoint::save(&self.out.join("squad.safetensors"), &trainer, data)?;
            }
        }
        bar.finish_and_clear();
        println!("time: {:.1?}", start.elapsed());
        Ok(trainer)
    }

    pub fn plot_losses(&self, trainers: &[&Trainer<impl Reader>]) -> Result<()> {
        let names: Vec<_> = trainers.iter().map(|trainer| trainer.model.name()).collect();
        let series = trainers.iter().zip(&names).map(|(trainer, name)| Series {
            name,
            points: (1..).map(f64::from).zip(trainer.losses.clone()).collect(),
            joined: true,
        });
        let (title, x_label, y_label) =
            ("Training loss", "epoch", "cross-entropy of start and end");
        Plot { title, x_label, y_label, series: series.collect() }
            .save(&self.out.join("squad_loss.svg"))
    }
}
