//! SQuAD JSON as people save it, and its answers as token spans.

use anyhow::Result;
use tempfile::tempdir;

use super::{SMALL, assert_refused, corpus, run, write};
use crate::dataset::{self, Article};
use crate::generate;
use crate::scratch::example::{Example, UNKNOWN};
use crate::split::Split;

fn read(contents: impl AsRef<[u8]>) -> Result<Vec<Article>> {
    dataset::read(&write(tempdir()?.path(), "given.json", contents))
}

fn marked_answer(example: &Example) -> Option<&str> {
    example.span.map(|span| example.passage.quote(span))
}

#[test]
fn spans_follow_code_points() {
    let corpus = corpus(read(SMALL).unwrap());
    let answers: Vec<_> = corpus.training.iter().map(marked_answer).collect();
    assert_eq!(answers, [Some("São Paulo"), Some("東京"), Some("café noir"), None]);
    assert_eq!(corpus.training[0].span, Some([3, 4]));
}

#[test]
fn spans_cover_whole_tokens_and_no_spaces() {
    for (text, start, expected) in
        [("ão Pa", 12, "São Paulo"), (" in ", 20, "in"), ("Ze\u{301}", 0, "Ze\u{301}")]
    {
        let json = SMALL.replace("Zoë 🎻", "Ze\u{301} 🎻").replace(
            r#""São Paulo", "answer_start": 11"#,
            &format!(r#""{text}", "answer_start": {start}"#),
        );
        assert_eq!(marked_answer(&corpus(read(json).unwrap()).training[0]), Some(expected));
    }
}

#[test]
fn generated_answers_are_where_they_claim() {
    for example in corpus(generate::articles(3)).training {
        assert_eq!(marked_answer(&example), example.answers.first().map(String::as_str));
    }
}

#[test]
fn held_out_words_stay_out_of_the_vocabulary() {
    let corpus = corpus(read(SMALL).unwrap());
    let known = corpus.held_out[0].passage.word_ids.iter().map(|&id| id != UNKNOWN);
    assert_eq!(Vec::from_iter(known), [true, true, false, true]);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let marked = format!("\u{feff}{SMALL}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let variants: [Vec<u8>; _] = [
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        SMALL.replace('\n', "\r\n").into(),
        SMALL.replace("  ", "\t").into(),
        SMALL.replace(": 11", ": 11.0").replace(": 33", r#": "33""#).into(),
        format!("{SMALL}\n\n").into(),
        SMALL.replace('🎻', r"\ud83c\udfbb").replace('ë', r"\u00eb").into(),
        SMALL.replace("\"qas\"", "\"QAs\"").replace("\"data\"", "\"Data\"").into(),
        SMALL.replace(r#""id": "1""#, r#""id": 1, "source": {"page": 3}"#).into(),
        SMALL.replace(r#""answers": [],"#, "").replace("false", "null").into(),
    ];
    for variant in variants {
        assert_eq!(read(variant).unwrap(), read(SMALL).unwrap());
    }
}

#[test]
fn broken_files_are_refused_with_the_place() {
    let cases: [(&str, &str, &[&str]); _] = [
        (": 11", ": 12", &["data[0].paragraphs[0].qas[0]", "first occurs at 11"]),
        (": 10", ": 1000", &["data[1].paragraphs[0].qas[0]", "not at character 1000"]),
        (": 33", ": 33.5", &["qas[1].answers[0].answer_start", "got 33.5"]),
        (": 33", ": -1", &["qas[1].answers[0].answer_start"]),
        (r#""text": "東京""#, r#""text": "Tokyo""#, &["qas[1]", "nowhere"]),
        (r#""text": "東京""#, r#""text": " ""#, &["qas[1]", "blank"]),
        ("false", "true", &["qas[1]", "yet there are answers"]),
        ("true", "false", &["qas[3]", "there is no answer"]),
        ("Where does she live?", "", &["qas[1]", "blank"]),
        ("Omar left Nairobi.", " ", &["data[1].paragraphs[0]", "blank"]),
        (r#""context": "Omar"#, r#""text": "Omar"#, &["data[1].paragraphs[0]", "`context`"]),
        (r#""id": "2""#, r#""Question": "Who?""#, &["qas[1].question", "twice"]),
        (r#""id": "1","#, r#""id": "1""#, &["not valid JSON", "line 12"]),
    ];
    for (from, to, expected) in cases {
        assert_refused(read(SMALL.replace(from, to)), &[&["given.json"], expected].concat());
    }
    assert_refused(read(""), &["given.json", "not valid JSON"]);
    assert_refused(read("[]"), &["given.json", "under \"data\""]);
    assert_refused(read(b"{\n\"caf\xe9\": 1}"), &["given.json", "line 2", "UTF-8"]);
}

#[test]
fn a_file_without_questions_is_refused() {
    let folder = tempdir().unwrap();
    write(folder.path(), "empty.json", r#"{"data": []}"#);
    assert_refused(run(folder.path(), "--data {}/empty.json"), &["empty.json", "got 0 and 0"]);
    assert_refused(run(folder.path(), "--data {}/absent.json"), &["absent.json"]);
}

#[test]
fn a_question_without_an_id_is_named_by_its_place() {
    let articles = read(SMALL.replace(r#""id": "2","#, "")).unwrap();
    let ids = Vec::from_iter(dataset::questions(&articles).map(|question| &question.id));
    assert_eq!(ids, ["1", "data[0].paragraphs[0].qas[1]", "3", "4", "5"]);
}

#[test]
fn articles_are_held_out_by_their_numbers() {
    let held_out = |numbers: &[usize]| {
        let articles = generate::articles(0).into_iter().take(7).collect();
        let Split { training, held_out } = Split::new(articles, numbers)?;
        assert_eq!(training.len() + held_out.len(), 7);
        // A generated id starts with its article's index.
        anyhow::Ok(String::from_iter(held_out.iter().map(|it| &it.paragraphs[0].qas[0].id[..1])))
    };
    assert_eq!(held_out(&[]).unwrap(), "16");
    assert_eq!(held_out(&[7, 1, 5]).unwrap(), "046");
    assert_refused(held_out(&[8]), &["--hold-out", "1 to 7, got 8"]);
}

#[test]
fn separate_files_are_not_split() {
    let folder = tempdir().unwrap();
    write(folder.path(), "a.json", SMALL);
    write(folder.path(), "empty.json", r#"{"data": []}"#);
    let outcome = &run(folder.path(), "--train {}/a.json --dev {}/a.json --epochs 1").unwrap()[0];
    assert_eq!(outcome.training, outcome.held_out);
    assert_refused(run(folder.path(), "--train {}/a.json"), &["--train and --dev"]);
    assert_refused(run(folder.path(), "--train {}/a.json --dev {}/empty.json"), &["no questions"]);
}
