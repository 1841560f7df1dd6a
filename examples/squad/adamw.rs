//! AdamW. tch has one, but hides its moments, and a checkpoint needs them.

use std::collections::HashMap;

use tch::Tensor;

const EPSILON: f64 = 1e-8;

#[derive(Clone, Copy)]
pub struct Recipe {
    pub betas: [f64; 2],
    pub weight_decay: f64,
    /// Longer gradients are scaled down to this norm.
    pub max_norm: Option<f64>,
}

pub struct AdamW {
    recipe: Recipe,
    /// Sorted by name.
    parameters: Vec<Parameter>,
}

struct Parameter {
    name: String,
    value: Tensor,
    mean: Tensor,
    mean_square: Tensor,
}

impl AdamW {
    pub fn new(weights: HashMap<String, Tensor>, recipe: Recipe) -> Self {
        let parameter = |(name, value): (String, Tensor)| Parameter {
            name,
            mean: value.zeros_like(),
            mean_square: value.zeros_like(),
            value,
        };
        let mut parameters: Vec<_> = weights.into_iter().map(parameter).collect();
        parameters.sort_by(|a, b| a.name.cmp(&b.name));
        Self { recipe, parameters }
    }

    /// Changes nothing, so the gradients of a failed batch can simply be dropped.
    pub fn gradients(&self, loss: &Tensor) -> Result<Vec<Tensor>, tch::TchError> {
        let values: Vec<_> = self.parameters.iter().map(|parameter| &parameter.value).collect();
        Tensor::f_run_backward(&[loss], &values, false, false)
    }

    /// `step` counts from 0.
    pub fn apply(&mut self, gradients: &[Tensor], learning_rate: f64, step: usize) {
        let _no_grad = tch::no_grad_guard();
        let Recipe { betas, weight_decay, max_norm } = self.recipe;
        let clipped = max_norm.map(|max_norm| clip(gradients, max_norm));
        let gradients = clipped.as_deref().unwrap_or(gradients);
        let unbiased = betas.map(|beta| 1.0 - beta.powf(step as f64 + 1.0));
        for (parameter, gradient) in self.parameters.iter_mut().zip(gradients) {
            let Parameter { value, mean, mean_square, .. } = parameter;
            let _ = mean.lerp_(gradient, 1.0 - betas[0]);
            let _ = mean_square.lerp_(&gradient.square(), 1.0 - betas[1]);
            let spread = (&*mean_square / unbiased[1]).sqrt() + EPSILON;
            // Biases, norms and the heads' offsets should not shrink towards zero.
            if value.dim() > 1 {
                *value *= 1.0 - learning_rate * weight_decay;
            }
            *value -= &*mean / spread * (learning_rate / unbiased[0]);
        }
    }

    /// The weights and both moments by name, sharing their memory.
    pub fn state(&self) -> Vec<(String, Tensor)> {
        let entries = self.parameters.iter().flat_map(|p| {
            [("model", &p.value), ("mean", &p.mean), ("mean_square", &p.mean_square)]
                .map(|(group, tensor)| (format!("{group}.{}", p.name), tensor.detach()))
        });
        entries.collect()
    }
}

fn clip(gradients: &[Tensor], max_norm: f64) -> Vec<Tensor> {
    let norms: Vec<_> = gradients.iter().map(Tensor::norm).collect();
    let excess = (Tensor::stack(&norms, 0).norm() / max_norm).clamp_min(1.0);
    gradients.iter().map(|gradient| gradient / &excess).collect()
}
