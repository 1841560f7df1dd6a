//! Real models, compared with transformers. `make test-pretrained` runs these.

use std::path::Path;
use std::process::{Command, Stdio};

use examples_common::hub;
use serde::Deserialize;
use tch::Device;
use tempfile::tempdir;

use super::tuning::read_json;
use super::{SMALL, arguments, own_generator, write};
use crate::pretrained::excerpt::Cutter;
use crate::pretrained::folder::Folder;
use crate::pretrained::model::Model;
use crate::reader::Reader;
use crate::{dataset, pretrained};

const DISTILBERT: &str = "distilbert/distilbert-base-cased-distilled-squad";
/// A small BERT. It has no head for questions, and its tokenizer is set to truncate and pad.
const BERT: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// These cut the longer passage of `SMALL` in two or three.
const LENGTHS: [usize; 2] = [28, 4];
const WINDOW: usize = 3;

/// One excerpt, as `reference.py` prints it.
#[derive(Deserialize)]
struct Reference {
    ids: Vec<u32>,
    dense: Vec<[f32; 2]>,
    windowed: Vec<[f32; 2]>,
}

fn python(code: &str, arguments: &[&str]) -> String {
    let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    let output =
        python.args(["-c", code]).args(arguments).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// A model's folder. Python downloads it, since the crates for that take long to compile.
fn download(name: &str) -> String {
    let code = "import sys, huggingface_hub as hub
print(hub.snapshot_download(sys.argv[1], allow_patterns=['*.json', 'model.safetensors']), end='')";
    python(code, &[name])
}

fn run_with(source: &str, folder: &Path, flags: &str) -> anyhow::Result<Option<String>> {
    let (_generator, given) =
        (own_generator(), arguments(folder, &format!("--pretrained . {flags}"))?);
    pretrained::run(&given.job, &given.pretrained, source, &*hub::open()?)
}

fn references(data: &Path, models: &[&str]) -> Vec<Vec<Reference>> {
    let numbers = [LENGTHS[0], LENGTHS[1], WINDOW].map(|number| number.to_string());
    let arguments =
        [&[data.to_str().unwrap()], &numbers.each_ref().map(String::as_str)[..], models];
    serde_json::from_str(&python(include_str!("reference.py"), &arguments.concat())).unwrap()
}

#[test]
#[ignore = "needs the network and transformers: make test-pretrained"]
fn tokens_and_logits_are_those_of_transformers() {
    let (folder, hub) = (tempdir().unwrap(), hub::open().unwrap());
    let data = write(folder.path(), "small.json", SMALL);
    // Through its saved folder, so that transformers has the same head, and must open the folder.
    let flags = "--train {}/small.json --epochs 1";
    run_with(&download(BERT), folder.path(), flags).unwrap();
    let tuned = folder.path().join("model");
    let distilbert = download(DISTILBERT);
    let sources = [&distilbert, tuned.to_str().unwrap()];
    let files = sources.map(|source| Folder::open(source, &*hub).unwrap());

    let _generator = own_generator();
    let references = references(&data, &sources);
    for (index, files) in files.iter().enumerate() {
        let cutter = Cutter::new(&*files.tokenizer, &files.config, LENGTHS[0], LENGTHS[1]).unwrap();
        let (excerpts, references) =
            (cutter.cut(&dataset::read(&data).unwrap()).unwrap(), &references[index]);
        let ids = Vec::from_iter(excerpts.iter().map(|excerpt| Vec::from_iter(excerpt.ids())));
        assert_eq!(ids, Vec::from_iter(references.iter().map(|reference| reference.ids.clone())));

        let flags = arguments(folder.path(), "").unwrap().pretrained;
        let mut model = Model::load(files, &flags, Device::Cpu).unwrap();
        for window in [None, Some(LENGTHS[0]), Some(WINDOW)] {
            model.window = window;
            let (mut references, mut gaps) = (references.iter(), Vec::new());
            let compare = |_: &_, logits: &[[f32; 2]]| {
                let Reference { dense, windowed, .. } = references.next().unwrap();
                let expected = if window == Some(WINDOW) { windowed } else { dense };
                let pairs = logits.as_flattened().iter().zip(expected.as_flattened());
                gaps.extend(pairs.map(|(got, expected)| (got - expected).abs()));
            };
            model.read(&excerpts, compare).unwrap();
            let gap = gaps.into_iter().max_by(f32::total_cmp).unwrap();
            println!("{}, {}: logits differ by {gap:.1e}", sources[index], model.name());
            assert!(gap < 1e-4);
        }
    }
}

#[test]
#[ignore = "needs the network: make test-pretrained"]
fn a_few_steps_teach_a_real_model_to_decline() {
    let folder = tempdir().unwrap();
    write(folder.path(), "small.json", SMALL);
    let distilbert = download(DISTILBERT);
    let run = |flags: &str| {
        run_with(&distilbert, folder.path(), &format!("--dev {{}}/small.json --window 8 {flags}"))
            .unwrap();
        read_json(folder.path(), "predictions.json")
    };
    let before = run("");
    assert_eq!([&before["1"], &before["4"], &before["5"]], ["São Paulo", "1984", "Nairobi"]);

    // One epoch of several copies, since each epoch writes a checkpoint.
    let mut copies = read_json(folder.path(), "small.json");
    copies["data"] = vec![copies["data"][0].clone(); 6].into();
    write(folder.path(), "copies.json", copies.to_string());
    let training = "--train {}/copies.json --epochs 1 --batch-size 4 --learning-rate 1e-4";
    let after = run(training);
    assert_eq!([&after["1"], &after["4"], &after["5"]], ["São Paulo", "", "Nairobi"]);
}
