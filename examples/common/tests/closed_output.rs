//! A program whose output is piped into `head`.

use std::io::Read;
use std::process::{Command, Stdio};

use examples_common::cli;

const IS_CHILD: &str = "EXAMPLES_COMMON_CHILD";

#[derive(clap::Parser)]
struct NoArguments {}

#[test]
fn a_closed_pipe_ends_a_program_quietly() {
    if std::env::var_os(IS_CHILD).is_some() {
        let NoArguments {} = cli::start();
        (0..1_000_000).for_each(|line| println!("{line}"));
        return;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(IS_CHILD, "").env("RUST_TEST_NOCAPTURE", "1");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 1000]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(output.status.code(), None, "a signal should have ended it");
}
