//! The commands in `docs/examples.md`, in their order, on a tiny model and little data.

use examples_common::manual;
use serde_json::{Value, json};

use super::tiny_model::TinyHub;
use super::{SMALL, own_generator, write};
use crate::{Arguments, pretrained, scratch};

#[test]
fn the_commands_in_the_manual_run() {
    let hub = TinyHub::new();
    let small: Value = serde_json::from_str(&SMALL.replace("\"id\"", "\"note\"")).unwrap();
    write(hub.path(), "data.json", json!({"data": vec![&small["data"][0]; 16]}).to_string());
    let overrides = ["--out", hub.path().to_str().unwrap(), "--epochs", "2", "--device", "cpu"];
    let _generator = own_generator();
    for arguments in manual::commands("squad", &overrides, hub.path()) {
        let Arguments { job, pretrained: flags, scratch } = &arguments;
        match &flags.pretrained {
            Some(source) => drop(pretrained::run(job, flags, source, &hub).unwrap()),
            None => drop(scratch::run(job, scratch).unwrap()),
        }
    }
}
