//! Cutting passages, which tokens see which, and joining the excerpts' answers.

use tch::{Device, Kind};

use super::tiny_model::TinyHub;
use crate::dataset::{Answer, Article, Paragraph, Question};
use crate::pretrained::batch::Batch;
use crate::pretrained::excerpt::{Cutter, Excerpt};
use crate::pretrained::folder::Folder;
use crate::pretrained::predict::Prediction;
use crate::pretrained::sight;

/// The passage is `é00 é01 ...`, and the answer the two words from `answer` on.
fn cut(
    folder: &Folder,
    question: &str,
    words: usize,
    answer: usize,
    lengths: [usize; 2],
) -> Vec<Excerpt> {
    let context = String::from_iter((0..words).map(|word| format!("é{word:02} ")));
    let text = format!("é{answer:02} é{:02}", answer + 1);
    let answers = vec![Answer { text, answer_start: 4 * answer }];
    let qas = vec![Question { question: question.into(), answers, ..Question::default() }];
    let cutter = Cutter::new(&*folder.tokenizer, &folder.config, lengths[0], lengths[1]).unwrap();
    cutter.cut(&[Article { paragraphs: vec![Paragraph { context, qas }] }]).unwrap()
}

fn folder() -> Folder {
    Folder::open("tiny", &TinyHub::new()).unwrap()
}

fn passage(excerpt: &Excerpt) -> &str {
    excerpt.quote([0, excerpt.passage_places().len() - 1])
}

#[test]
fn excerpts_overlap_and_only_a_whole_answer_is_a_target() {
    let excerpts = cut(&folder(), "Which two?", 9, 4, [10, 2]);
    let passages = Vec::from_iter(excerpts.iter().map(passage));
    assert_eq!(passages, ["é00 é01 é02 é03 é04", "é03 é04 é05 é06 é07", "é06 é07 é08"]);
    assert_eq!(Vec::from_iter(excerpts.iter().map(|it| it.target)), [[0, 0], [5, 6], [0, 0]]);
}

#[test]
fn every_answer_is_in_some_excerpt_and_none_is_too_long() {
    let (folder, mut random) = (folder(), fastrand::Rng::with_seed(1));
    for _ in 0..500 {
        let (words, lengths) = (random.usize(2..60), [random.usize(6..40), random.usize(1..50)]);
        let (answer, question) = (random.usize(..words - 1), "why ".repeat(random.usize(1..50)));
        let excerpts = cut(&folder, &question, words, answer, lengths);
        assert!(excerpts.iter().all(|excerpt| excerpt.ids().count() <= lengths[0]));
        let holder = excerpts.iter().find(|excerpt| excerpt.target != [0, 0]).unwrap();
        let marked = holder.quote(holder.target.map(|place| place - holder.opening.len()));
        assert_eq!(marked, format!("é{answer:02} é{:02}", answer + 1));
    }
}

#[test]
fn passage_tokens_see_their_neighbours_and_the_rest_see_all() {
    let folder = folder();
    let excerpts =
        [cut(&folder, "Who?", 9, 0, [50, 1]), cut(&folder, "Who was it?", 4, 0, [50, 1])];
    let excerpts = Vec::from_iter(excerpts.iter().flatten());
    let batch = Batch::new(&excerpts, None, Device::Cpu);
    let length = batch.length() as usize;
    for (window, capacity) in [(1, None), (3, Some(1000)), (1000, None)] {
        let (bias, search) = sight::within(window, &batch, capacity, Kind::Float).unwrap();
        search.status.check().unwrap();
        for (at, bias) in Vec::<f32>::try_from(bias.view(-1)).unwrap().into_iter().enumerate() {
            let (excerpt, i, j) =
                (excerpts[at / length / length], at / length % length, at % length);
            let is_local = [i, j].iter().all(|place| excerpt.passage_places().contains(place));
            let sees = i.max(j) < excerpt.ids().count() && (!is_local || i.abs_diff(j) <= window);
            assert_eq!(bias == 0.0, sees, "window {window}: {i} and {j}");
        }
    }
}

#[test]
fn the_best_span_of_any_excerpt_meets_the_least_sure_refusal() {
    let mut prediction = Prediction::default();
    let scores = [(9.0, 1.0), (3.0, 2.0), (8.0, 0.5)];
    for (excerpt, (no_answer, best)) in
        cut(&folder(), "Which two?", 9, 4, [10, 2]).iter().zip(scores)
    {
        // The question and the special tokens are no answer, however they score.
        let mut logits = vec![[50.0; 2]; excerpt.ids().count()];
        logits[excerpt.passage_places()].fill([0.0; 2]);
        (logits[0], logits[5]) = ([no_answer; 2], [best; 2]);
        prediction.take_in(excerpt, &logits);
    }
    assert_eq!(prediction.null_odds(), 2.0);
    assert_eq!([0.0, 2.0, f32::INFINITY].map(|at| prediction.answer(at)), ["", "é04", "é04"]);
}
