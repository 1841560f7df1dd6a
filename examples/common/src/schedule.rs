//! The learning-rate schedule of the training examples.

/// The share of the peak rate at `step`, counted from 0: a linear warm-up over the first tenth of
/// the steps, then a linear decay.
pub fn warm_up_then_decay(step: usize, steps: usize) -> f64 {
    let (step, steps) = (step as f64, steps as f64);
    let warm_up = (steps / 10.0).ceil();
    ((step + 1.0) / warm_up).min((steps - step) / (steps - warm_up + 1.0))
}
