//! Whole runs of `--pretrained`, on a tiny model.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::tiny_model::TinyHub;
use super::{SMALL, assert_refused, run, write};

const SHORT: &str = "--pretrained tiny --train {}/small.json --batch-size 2";

pub fn read_json(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap()
}

fn weights_after(hub: &TinyHub, flags: &str) -> Vec<u8> {
    hub.run(&format!("{SHORT} {flags}")).unwrap();
    fs::read(hub.path().join("model/model.safetensors")).unwrap()
}

#[test]
fn a_tuned_model_is_scored_saved_and_asked() {
    for precision in ["full", "mixed"] {
        let hub = TinyHub::new();
        // Short excerpts, so that the answers lie in different ones.
        let shared = format!("--dev {{}}/small.json --max-length 18 --precision {precision}");
        hub.run(&format!("{SHORT} {shared} --window 2 --epochs 60 --learning-rate 0.01")).unwrap();
        let answers =
            json!({"1": "São Paulo", "2": "東京", "3": "café noir", "4": "", "5": "Nairobi"});
        assert_eq!(read_json(hub.path(), "predictions.json"), answers);
        let odds = read_json(hub.path(), "null_odds.json");

        // The saved model knows its window. It must answer even the question without an answer.
        let asking = "--question Which_city_did_Omar_leave? --context Omar_left_Nairobi.";
        let flags = format!("--pretrained {{}}/model {shared} --no-answer-threshold inf {asking}");
        assert_eq!(hub.run(&flags).unwrap().unwrap(), "Nairobi");
        assert_eq!(read_json(hub.path(), "null_odds.json"), odds);
        let metrics = json!({
            "exact": 80.0, "f1": 80.0, "total": 5,
            "HasAns_exact": 100.0, "HasAns_f1": 100.0, "HasAns_total": 4,
            "NoAns_exact": 0.0, "NoAns_f1": 0.0, "NoAns_total": 1,
        });
        assert_eq!(read_json(hub.path(), "metrics.json"), metrics);
    }
}

#[test]
fn overflows_and_resuming_leave_no_trace_in_the_weights() {
    let hub = TinyHub::new();
    let unbroken = weights_after(&hub, "--window 2 --slots-per-token 100");
    assert!(weights_after(&hub, "--window 2 --slots-per-token 1") == unbroken);
    assert!(weights_after(&hub, "--window 2 --stop-after 1") != unbroken);
    assert!(weights_after(&hub, "--window 2 --resume {}/squad.safetensors") == unbroken);
}

#[test]
fn a_window_over_the_whole_passage_trains_as_dense_attention() {
    let hub = TinyHub::new();
    let dense = weights_after(&hub, "--dense");
    assert!(weights_after(&hub, "--window 100") == dense);
    assert!(weights_after(&hub, "--window 2") != dense);
}

#[test]
fn a_model_can_be_tuned_again_in_its_own_folder() {
    let hub = TinyHub::new();
    hub.run(SHORT).unwrap();
    hub.run("--pretrained {}/model --data {}/small.json").unwrap();
    assert_eq!(read_json(hub.path(), "model/tokenizer.json"), json!({}));
}

#[test]
fn a_checkpoint_of_another_run_is_refused() {
    let hub = TinyHub::new();
    hub.run(SHORT).unwrap();
    let resume = "--resume {}/squad.safetensors";
    let resumed = |flags| hub.run(&format!("{SHORT} {resume} {flags}"));
    assert_refused(resumed("--window 5"), &["--window 32, not 5"]);
    assert_refused(resumed("--dense"), &["--dense false, not true"]);
    assert_refused(run(hub.path(), resume), &["with --pretrained"]);
    assert_refused(
        hub.run(&format!("--pretrained tiny --dev {{}}/small.json {resume}")),
        &["folder"],
    );
    write(hub.path(), "small.json", SMALL.replace("Which city", "Which town"));
    assert_refused(resumed(""), &["other data"]);
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    let hub = TinyHub::new();
    write(hub.path(), "twice.json", SMALL.replace(r#""id": "2""#, r#""id": "1""#));
    let cases: [(&str, &[&str]); _] = [
        ("out/of-reach", &["no route", "without a network", "a folder with config.json"]),
        ("{}/absent", &["there is no", "absent/config.json"]),
        ("a/b?c", &["there is no a/b?c/config.json"]),
        ("tiny --dev {}/small.json", &["never tuned on questions"]),
        ("tiny --dev {}/twice.json", &["the id \"1\""]),
        ("tiny --max-length 391", &["--max-length", "5 to 390"]),
        ("tiny --question _ --context a", &["blank"]),
        ("tiny --no-answer-threshold nan", &["expected a number"]),
    ];
    for (flags, expected) in cases {
        assert_refused(hub.run(&format!("--pretrained {flags}")), expected);
    }
}

#[test]
fn a_model_that_does_not_fit_is_refused_with_the_reason() {
    let hub = TinyHub::new();
    let (folder, original) = (hub.path().join("hub"), read_json(hub.path(), "hub/config.json"));
    for (key, value, reason) in [
        ("model_type", json!("roberta"), "got \"roberta\""),
        ("activation", json!("relu"), "got \"relu\""),
        ("n_heads", json!(0), "do not divide"),
        ("n_layers", json!(2), "layer.1.attention.q_lin.weight is missing"),
        ("hidden_dim", json!(7), "to have the shape [7, 32]"),
        ("dropout", json!(2), "dropout"),
        ("dim", json!("wide"), "config.json: dim"),
    ] {
        let mut config = original.clone();
        config[key] = value;
        write(&folder, "config.json", config.to_string());
        assert_refused(hub.run(SHORT), &[reason]);
    }
    write(&folder, "config.json", original.to_string());
    write(&folder, "model.safetensors", "version https://git-lfs.github.com/spec/v1");
    assert_refused(hub.run(SHORT), &["model.safetensors", "not a whole"]);
}
