//! One system in several parts: for several ranks, or for a list too large to hold.

use tch::Tensor;

use crate::base::Result;
use crate::engine;
use crate::request::System;

/// `[atoms]` int64: each atom's part, of `parts` compact regions whose sizes differ by at most one.
///
/// With each part as the [`centers`](System::centers) in turn, the lists make up the full list.
/// Only the positions, the cell and the pbc count, and every device gives the same answer. A cell
/// or pbc on a GPU is read, which waits.
///
/// ```
/// use tch::Tensor;
/// use tch_neighbors::{Options, System, neighbor_pairs, partition};
///
/// let positions = Tensor::rand([500, 3], tch::kind::FLOAT_CPU) * 20.0;
/// let (system, options) = (System::new(&positions), Options::new(3.0).full(true));
/// let (parts, mut pairs) = (partition(&system, 4)?, 0);
/// for part in 0..4 {
///     pairs += neighbor_pairs(&system.centers(&parts.eq(part)), &options)?.count()?.int64_value(&[]);
/// }
/// assert_eq!(pairs, neighbor_pairs(&system, &options)?.count()?.int64_value(&[]));
/// # Ok::<(), tch_neighbors::Error>(())
/// ```
///
/// # Errors
/// A batch, an invalid cell, or `parts` outside 1 to 65,536.
pub fn partition(system: &System, parts: usize) -> Result<Tensor> {
    engine::partition(system, parts, None)
}

/// `[atoms]` bool: the atoms of one part of the [`partition`], found with less work.
pub fn share(system: &System, part: usize, parts: usize) -> Result<Tensor> {
    Ok(engine::partition(system, parts, Some(part))?.f_ge(0)?)
}
