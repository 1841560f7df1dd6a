//! Saving and resuming.

use tempfile::{TempDir, tempdir};

use super::{SMALL, assert_refused, largest_difference, run_one, write};

/// Saved with `VERSION_1_FLAGS --stop-after 99`. Never regenerate it: users have such files.
const VERSION_1: &[u8] = include_bytes!("version_1.safetensors");
const VERSION_1_FLAGS: &str = "--data {}/small.json --epochs 100 --head-width 1";

fn folder_with(checkpoint: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    write(folder.path(), "small.json", SMALL);
    write(folder.path(), "given.safetensors", checkpoint);
    folder
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + from.len()..]].concat()
}

#[test]
fn a_resumed_run_ends_as_an_unbroken_one() {
    let folder = tempdir().unwrap();
    let run = |flags| {
        run_one(folder.path(), &format!("--epochs 2 --head-width 2 --batch-size 32 {flags}"))
    };
    let unbroken = run("--stop-after 2").unwrap();
    assert!(largest_difference(&run("--stop-after 1").unwrap(), &unbroken) > 1e-3);
    let resumed = run("--resume {}/squad.safetensors").unwrap();
    assert_eq!(largest_difference(&resumed, &unbroken), 0.0);
    assert_eq!(resumed.trainer.losses, unbroken.trainer.losses);
}

#[test]
fn a_version_1_checkpoint_still_answers_and_resumes() {
    // Stopping early trains nothing, so the first case shows the saved weights alone.
    for (stop_after, epochs) in [(1, 99), (100, 100)] {
        let flags = "--resume {}/given.safetensors --stop-after";
        let flags = format!("{VERSION_1_FLAGS} {flags} {stop_after}");
        let outcome = run_one(folder_with(VERSION_1).path(), &flags).unwrap();
        assert_eq!(outcome.trainer.losses.len(), epochs);
        assert_eq!(outcome.training.exact_match, 100.0);
    }
}

#[test]
fn unusable_checkpoints_are_refused_with_the_reason() {
    let assert_reason = |checkpoint: &[u8], flags: &str, reason| {
        let flags = format!("--resume {{}}/given.safetensors {flags}");
        let outcome = run_one(folder_with(checkpoint).path(), &flags);
        assert_refused(outcome, &["given.safetensors", reason]);
    };
    let newer = replaced(VERSION_1, r#""version":1"#, r#""version":7"#);
    assert_reason(&newer, VERSION_1_FLAGS, "expected checkpoint version 1, got 7");
    let renamed = replaced(VERSION_1, "model.words", "model.sword");
    assert_reason(&renamed, VERSION_1_FLAGS, "model.words.weight is missing");
    let foreign = replaced(VERSION_1, "header", "others");
    assert_reason(&foreign, VERSION_1_FLAGS, "not a checkpoint of this example");
    assert_reason(&VERSION_1[..VERSION_1.len() / 2], VERSION_1_FLAGS, "not a whole checkpoint");
    assert_reason(VERSION_1, "--epochs 100 --head-width 1", "other data");
    assert_reason(VERSION_1, &format!("{VERSION_1_FLAGS} --seed 5"), "--seed 0, not 5");
}
