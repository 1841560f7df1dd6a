//! Short runs of the whole example.

use std::fs;

use tempfile::tempdir;

use super::{corpus, largest_difference, run, run_one};
use crate::generate;

#[test]
fn neighbour_attention_learns_what_single_tokens_cannot() {
    let folder = tempdir().unwrap();
    let [with, without] = &run(folder.path(), "--epochs 5").unwrap()[..] else {
        panic!("expected the model and its ablation");
    };
    // A third of the questions are unanswerable, so this takes both answering and declining.
    assert!(with.training.f1 > 90.0 && with.held_out.f1 > 90.0, "{}", with.held_out);
    assert!(without.held_out.f1 < 65.0, "{}", without.held_out);
    let plot = fs::read_to_string(folder.path().join("squad_loss.svg")).unwrap();
    assert!(plot.contains("no neighbour attention"));
}

#[test]
fn overflows_leave_no_trace_in_the_weights() {
    let folder = tempdir().unwrap();
    let corpus = corpus(generate::articles(0));
    let train_with = |slots| {
        let flags = "--epochs 2 --stop-after 1 --head-width 2 --batch-size 32 --slots-per-token";
        let mut outcome = run_one(folder.path(), &format!("{flags} {slots}")).unwrap();
        // Once more in the midst of training, when the optimiser has moments to spoil.
        outcome.trainer.slots_per_token = slots;
        outcome.trainer.run_epoch(&corpus.training, || ()).unwrap();
        outcome
    };
    let (tight, ample) = (train_with(1), train_with(30));
    assert!(tight.trainer.repeats >= 2 && ample.trainer.repeats == 0);
    let difference = largest_difference(&tight, &ample);
    assert!(difference < 1e-4, "{difference}");
}
