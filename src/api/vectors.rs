//! The vectors of a list that was made earlier, or elsewhere.

use tch::Tensor;

use crate::base::Result;
use crate::request::{Indices, System, Vectors};
use crate::{engine, operators};

/// `(deltas, distances)` for given pairs: `delta = r[j] - r[i] + S @ cell`, rounded as the search
/// rounds it. Both are differentiable, any number of times, in the positions and the cell.
///
/// `pairs` is `[2, P]`, int32 or int64, and `shifts` is `[P, 3]`, integers or floats. Of `system`,
/// only the positions, the cell and the batch count: a pair has the cell of its `i`. The call never
/// waits, so a slot with an index out of range, or with a shift but no cell, gets NaN.
///
/// ```
/// use tch::Tensor;
/// use tch_neighbors::{System, pair_vectors};
///
/// let positions = Tensor::from_slice2(&[[0.5f32, 0.0, 0.0], [9.5, 0.0, 0.0]]);
/// let cell = Tensor::eye(3, tch::kind::FLOAT_CPU) * 10.0;
/// let (pairs, shifts) = (Tensor::from_slice2(&[[0], [1]]), Tensor::from_slice2(&[[-1, 0, 0]]));
/// let (_, distances) = pair_vectors(&System::new(&positions).cell(&cell), &pairs, Some(&shifts))?;
/// assert_eq!(distances.double_value(&[0]), 1.0);
/// # Ok::<(), tch_neighbors::Error>(())
/// ```
///
/// # Errors
/// A wrong argument, such as a cell without shifts.
pub fn pair_vectors(
    system: &System,
    pairs: &Tensor,
    shifts: Option<&Tensor>,
) -> Result<(Tensor, Tensor)> {
    let indices = Indices { pairs, shifts, batch: system.batch };
    let job = Vectors::new(system.positions, system.cell, indices)?;
    let (deltas, distances) = engine::measure(&job)?;
    if job.wants_gradient {
        operators::attach(system, indices, (&deltas, &distances), None)?;
    }
    Ok((deltas, distances))
}
