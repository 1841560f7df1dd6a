//! What the examples share on the command line: exit codes, progress and checked numbers.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// Reads the command line. From here on a closed output, as after `head`, ends the program quietly.
pub fn start<Arguments: clap::Parser>() -> Arguments {
    sigpipe::reset();
    Arguments::parse()
}

/// Prints a failure with its causes, on one line and without a backtrace.
pub fn exit_code<T>(outcome: Result<T>) -> ExitCode {
    match outcome {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A bar that shows on a terminal only. Print beside it with `suspend`.
pub fn progress(label: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} steps, {eta} left")
        .expect("the template is valid");
    ProgressBar::new(steps as u64).with_style(style).with_prefix(label)
}

/// Call it before the work, so that a bad path does not cost a whole run.
pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create the folder {}", path.display()))
}

/// A `value_parser` for a finite number above zero.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("expected a finite number above 0")
}

/// A `value_parser` for a whole number from 1 to `most`.
pub fn up_to(most: u64) -> clap::builder::RangedU64ValueParser<usize> {
    (1..=most).into()
}
