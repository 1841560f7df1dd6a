//! The layer that the training examples share.

use tch::nn;

/// Its first weights keep the variance of its input.
pub fn linear(path: nn::Path, inputs: i64, outputs: i64) -> nn::Linear {
    let ws_init = nn::Init::Randn { mean: 0.0, stdev: (inputs as f64).powf(-0.5) };
    nn::linear(path, inputs, outputs, nn::LinearConfig { ws_init, ..Default::default() })
}
