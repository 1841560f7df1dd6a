//! Exact match, F1 and the choice of a span.

use crate::metrics::Score;
use crate::scratch::evaluate::answer;

#[test]
fn scores_are_those_of_squad() {
    let cases: [(&str, &[&str], f64, f64); _] = [
        ("The  Denver Broncos!", &["denver broncos"], 100.0, 100.0),
        ("Broncos Denver", &["Denver Broncos"], 0.0, 100.0),
        ("red fox", &["quick red brown dog"], 0.0, 100.0 / 3.0),
        ("very very very good", &["very good"], 0.0, 200.0 / 3.0),
        ("in 1984", &["1985", "1984", "born in 1984"], 0.0, 80.0),
        ("1984", &["1985", "1984"], 100.0, 100.0),
        ("U.S.-born", &["usborn"], 100.0, 100.0),
        ("theatre", &["atre"], 0.0, 0.0),
        ("ZÜRICH", &["Zürich"], 100.0, 100.0),
        ("1914–18", &["191418"], 0.0, 0.0),
        ("“the end”", &["“ end”"], 100.0, 100.0),
        ("", &[], 100.0, 100.0),
        ("Paris", &[], 0.0, 0.0),
        ("", &["Paris"], 0.0, 0.0),
        ("", &["the", "Paris"], 0.0, 0.0),
    ];
    for (prediction, answers, exact_match, f1) in cases {
        let score = Score::of(prediction, &Vec::from_iter(answers.iter().map(|a| a.to_string())));
        let is_right = score.exact_match == exact_match && (score.f1 - f1).abs() < 1e-9;
        assert!(is_right, "{prediction:?} against {answers:?}: {score}");
    }
}

#[test]
fn the_best_span_never_ends_before_it_starts() {
    assert_eq!(answer(&[[0.0, 0.0], [1.0, 5.0], [6.0, 0.0], [0.0, 1.0]]), Some([1, 2]));
}

#[test]
fn no_answer_wins_over_weak_spans_and_padding() {
    assert_eq!(answer(&[[0.0, 0.0], [1.0, -2.0], [f32::NEG_INFINITY; 2]]), None);
}
