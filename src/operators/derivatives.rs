//! The kernels of `pair_vectors` and of the derivatives. They run below autograd.

use super::values::{Arguments, Reply};
use crate::base::Result;
use crate::engine;
use crate::request::{Indices, Point, Pullback, Tangents, Vectors};

pub(super) fn pair_vectors(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (positions, pairs) = (arguments.required(0, "positions")?, arguments.required(1, "pairs")?);
    let indices = Indices { pairs, shifts: arguments.tensor(2), batch: arguments.tensor(4) };
    let job = Vectors::new(positions, arguments.tensor(3), indices)?;
    engine::measure(&job).map(|(deltas, distances)| reply.tensors([&deltas, &distances]))
}

/// Reads what `POINT` stands for in a schema.
fn point(arguments: Arguments<'_>) -> Result<Point<'_>> {
    let pairs = arguments.required(0, "pairs")?;
    Ok(Point {
        deltas: arguments.required(1, "deltas")?,
        distances: arguments.required(2, "distances")?,
        status: arguments.required(3, "status")?,
        indices: Indices { pairs, shifts: arguments.tensor(4), batch: arguments.tensor(5) },
        atoms: arguments.int(6).unwrap_or(-1),
    })
}

pub(super) fn pair_gradients(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (gradients, cells) = ([0, 1].map(|place| arguments.tensor(place)), arguments.int(9));
    let job = Pullback::new(point(arguments.after(2))?, cells.unwrap_or(-1), gradients)?;
    engine::pull_back(&job).map(|(positions, cells)| reply.tensors([&positions, &cells]))
}

pub(super) fn pair_tangents(arguments: Arguments, reply: &mut Reply) -> Result<()> {
    let (motion, wanted) = ([0, 1, 2].map(|place| arguments.tensor(place)), arguments.int(10));
    let job = Tangents::new(point(arguments.after(3))?, motion, wanted.unwrap_or(0))?;
    engine::push_forward(&job).map(|results| reply.tensors(results.iter().flatten()))
}
