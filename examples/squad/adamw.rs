//! AdamW. tch has one, but hides its moments, and a checkpoint needs them.

use tch::{Tensor, nn};

const BETAS: [f64; 2] = [0.9, 0.99];
const EPSILON: f64 = 1e-8;
const WEIGHT_DECAY: f64 = 0.05;

pub struct AdamW {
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
    pub fn new(variables: &nn::VarStore) -> Self {
        let parameter = |(name, value): (String, Tensor)| Parameter {
            name,
            mean: value.zeros_like(),
            mean_square: value.zeros_like(),
            value,
        };
        let mut parameters: Vec<_> = variables.variables().into_iter().map(parameter).collect();
        parameters.sort_by(|a, b| a.name.cmp(&b.name));
        Self { parameters }
    }

    /// Changes nothing, so the gradients of a failed batch can simply be dropped.
    pub fn gradients(&self, loss: &Tensor) -> Result<Vec<Tensor>, tch::TchError> {
        let values: Vec<_> = self.parameters.iter().map(|parameter| &parameter.value).collect();
        Tensor::f_run_backward(&[loss], &values, false, false)
    }

    /// `step` counts from 0.
    pub fn apply(&mut self, gradients: &[Tensor], learning_rate: f64, step: usize) {
        let _no_grad = tch::no_grad_guard();
        let unbiased = BETAS.map(|beta| 1.0 - beta.powf(step as f64 + 1.0));
        for (parameter, gradient) in self.parameters.iter_mut().zip(gradients) {
            let Parameter { value, mean, mean_square, .. } = parameter;
            let _ = mean.lerp_(gradient, 1.0 - BETAS[0]);
            let _ = mean_square.lerp_(&gradient.square(), 1.0 - BETAS[1]);
            let spread = (&*mean_square / unbiased[1]).sqrt() + EPSILON;
            // Biases, norms and the heads' offsets should not shrink towards zero.
            if value.dim() > 1 {
                *value *= 1.0 - learning_rate * WEIGHT_DECAY;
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
