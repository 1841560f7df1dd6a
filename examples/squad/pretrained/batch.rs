//! Excerpts as tensors. Each excerpt is one system of the neighbour search.

use tch::{Device, Tensor};

use super::excerpt::Excerpt;
use crate::reader;

/// `B` excerpts padded to a length `L`, for the model, and their `T` tokens alone, for the search.
pub struct Batch {
    /// `[B, L]`
    pub ids: Tensor,
    /// `[B, L]`: 1 after the question, otherwise 0.
    pub segments: Tensor,
    /// `[B, L]`
    pub is_padding: Tensor,
    /// `[T]`: each token's excerpt.
    pub excerpt: Tensor,
    /// `[T]`: each token's place in its excerpt.
    pub place: Tensor,
    /// `[T]`: 1 for a token of the passage, 0 for the question and the special tokens.
    pub in_passage: Tensor,
    /// In training, what decides the dropout.
    pub dropout_seed: Option<i64>,
    targets: Tensor,
}

impl Batch {
    pub fn new(excerpts: &[&Excerpt], dropout_seed: Option<i64>, device: Device) -> Self {
        // Matrix products in bfloat16 are fastest in multiples of 8.
        let longest = excerpts.iter().map(|excerpt| excerpt.ids().count()).max().unwrap_or(0);
        let length = longest.next_multiple_of(8);
        let (mut ids, mut segments, mut is_padding, mut targets) = (vec![], vec![], vec![], vec![]);
        let (mut owners, mut places, mut in_passage) = (vec![], vec![], vec![]);
        for (index, excerpt) in excerpts.iter().enumerate() {
            let (passage, tokens) = (excerpt.passage_places(), excerpt.ids().count());
            ids.extend(excerpt.ids().map(i64::from));
            ids.resize((index + 1) * length, 0);
            segments.extend((0..length).map(|place| i64::from(place >= passage.start)));
            is_padding.extend((0..length).map(|place| place >= tokens));
            targets.extend(excerpt.target.map(|place| place as i64));
            places.extend(0..tokens as i64);
            owners.resize(places.len(), index as i64);
            in_passage.extend((0..tokens).map(|place| i64::from(passage.contains(&place))));
        }

        let integers = |values: &[i64]| Tensor::from_slice(values).to(device);
        let rows = [excerpts.len() as i64, -1];
        Self {
            ids: integers(&ids).view(rows),
            segments: integers(&segments).view(rows),
            is_padding: Tensor::from_slice(&is_padding).to(device).view(rows),
            excerpt: integers(&owners),
            place: integers(&places),
            in_passage: integers(&in_passage),
            dropout_seed,
            targets: integers(&targets).view(rows),
        }
    }

    pub fn length(&self) -> i64 {
        self.ids.size()[1]
    }
}

impl reader::Batch for Batch {
    fn tokens(&self) -> usize {
        self.place.numel()
    }

    fn targets(&self) -> &Tensor {
        &self.targets
    }
}
