//! Where each system's pairs start, in a list that is grouped by system.

use tch::{Kind, Tensor};

use super::columns::Index;
use super::parallel::tabulate;
use crate::base::{Report, Result};
use crate::request::{FoundPairs, host_rows};

/// `batch` is contiguous int64 on the CPU. After a failure, the first system takes every slot.
pub(crate) fn system_offsets(
    found: &FoundPairs,
    batch: Option<&Tensor>,
    systems: usize,
) -> Result<Tensor> {
    // SAFETY: the tensors were checked to be contiguous, on the CPU, and of these types and sizes.
    let offsets = unsafe {
        let report = host_rows::<Report>(&found.status, 1)[0];
        let (count, batch) = match report.fault {
            0 => (report.count.clamp(0, found.slots as i64) as usize, batch),
            _ => (found.slots, None),
        };
        let batch = batch.map_or(&[][..], |batch| host_rows(batch, batch.numel()));
        match found.pairs.kind() {
            Kind::Int64 => boundaries::<i64>(host_rows(&found.pairs, count), batch, systems),
            _ => boundaries::<i32>(host_rows(&found.pairs, count), batch, systems),
        }
    }?;
    Ok(Tensor::f_from_slice(&offsets)?)
}

/// An atom that `batch` lacks is in system 0.
fn boundaries<I: Index>(firsts: &[I], batch: &[i64], systems: usize) -> Result<Vec<i64>> {
    let system_of = |atom: i64| batch.get(atom as usize).copied().unwrap_or(0);
    tabulate(systems + 1, |system| match system {
        0 => 0,
        _ if system == systems => firsts.len() as i64,
        _ => firsts.partition_point(|&i| system_of(i.into()) < system as i64) as i64,
    })
}
