//! Small SQuAD v2.0 data: facts about invented people, and questions that a paragraph may not
//! answer.

use fastrand::Rng;

use crate::dataset::{Answer, Article, Paragraph, Question};

const ARTICLES: usize = 50;
const PARAGRAPHS_PER_ARTICLE: usize = 10;

const PEOPLE: [&str; 10] =
    ["Zoë", "Łukasz", "Amara", "Søren", "Mei", "José", "Ingrid", "Çağla", "Omar", "Наташа"];
const PLACES: [&str; 6] = ["São Paulo", "Zürich", "Nairobi", "東京", "New Delhi", "Reykjavík"];
const SUBJECTS: [&str; 5] = ["chemistry", "ancient history", "law", "number theory", "music"];
const FOODS: [&str; 5] = ["crème brûlée", "phở", "lentil soup", "jalapeños", "rye bread"];

/// The words of a fact, the words before and after the person in its question, and its answers.
const RELATIONS: [(&str, [&str; 2], &[&str]); 4] = [
    ("was born in", ["Where was", "born"], &PLACES),
    ("moved to", ["Where has", "moved"], &PLACES),
    ("studied", ["What has", "studied"], &SUBJECTS),
    ("often cooked", ["What has", "cooked"], &FOODS),
];

pub fn articles(seed: u64) -> Vec<Article> {
    let mut rng = Rng::with_seed(seed);
    let article = |a| {
        let paragraph = |p| paragraph(&format!("{a}-{p}"), &mut rng);
        Article { paragraphs: (0..PARAGRAPHS_PER_ARTICLE).map(paragraph).collect() }
    };
    (0..ARTICLES).map(article).collect()
}

/// States four facts, and asks about two of them and about one that it leaves out. All concern the
/// same few people, so no single word gives an answer away.
fn paragraph(name: &str, rng: &mut Rng) -> Paragraph {
    let people = rng.choose_multiple(PEOPLE, 3);
    let mut facts: Vec<_> =
        people.iter().flat_map(|&person| RELATIONS.map(|relation| (person, relation))).collect();
    rng.shuffle(&mut facts);

    let (mut context, mut qas) = (String::new(), Vec::new());
    for (index, &(person, (verb, [before, after], objects))) in facts[..5].iter().enumerate() {
        let mut answers = Vec::new();
        if index < 4 {
            let text = objects[rng.usize(..objects.len())];
            context += &format!("{person} {verb} ");
            answers.push(Answer { text: text.into(), answer_start: context.chars().count() });
            context += &format!("{text}. ");
        }
        let (id, question) = (format!("{name}-{index}"), format!("{before} {person} {after}?"));
        qas.push(Question { id, question, is_impossible: answers.is_empty(), answers });
    }
    for stated in [4, 3] {
        qas.remove(rng.usize(..stated));
    }
    Paragraph { context, qas }
}
