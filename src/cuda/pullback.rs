//! The first backward under the deterministic switch. The kernel's atomics add in any order, while
//! `index_add` then sorts first.

use tch::{Kind, Tensor};

use crate::base::{Report, Result};
use crate::request::Pullback;

/// For at least one slot and one atom.
pub(super) fn pull_back_repeatably(job: &Pullback) -> Result<(Tensor, Tensor)> {
    let (at, list) = (&job.at, &job.at.list);
    let (atoms, systems, form) = (list.atoms as i64, list.cells as i64, (list.kind, list.device));
    let gradient = slot_gradients(job)?;
    let (mut failed, mut counted) = (None, None);
    if let Some(status) = &at.status {
        let slots = Tensor::f_arange(list.slots as i64, (Kind::Int64, list.device))?;
        counted = Some(slots.f_lt_tensor(&status.f_select(0, Report::COUNT_WORD)?)?);
        failed = Some(status.f_select(0, 0)?.f_ne(0)?);
    }
    let if_counted = |chosen: Tensor| match &counted {
        Some(counted) => chosen.f_logical_and(counted),
        None => Ok(chosen),
    };
    let only = |chosen: Tensor| {
        gradient.f_masked_fill(&if_counted(chosen)?.f_logical_not()?.f_unsqueeze(1)?, 0)
    };
    let mut in_range = |indices: Tensor, end: i64| -> Result<Tensor> {
        let clamped = indices.f_clamp(0, end - 1)?;
        let any = if_counted(clamped.f_ne_tensor(&indices)?)?.f_any()?;
        failed = Some(failed.as_ref().unwrap_or(&any).f_logical_or(&any)?);
        Ok(clamped)
    };

    let pairs = in_range(list.pairs.f_to_kind(Kind::Int64)?, atoms)?;
    let (i, j) = (pairs.f_select(0, 0)?, pairs.f_select(0, 1)?);
    let moving = only(i.f_ne_tensor(&j)?)?;
    let positions = Tensor::f_zeros([atoms, 3], form)?.f_index_add(0, &j, &moving)?;
    let positions = positions.f_index_add(0, &i, &moving.f_neg()?)?;
    let mut cells = Tensor::f_zeros([systems, 3, 3], form)?;
    if let Some(shifts) = &list.shifts {
        let shifted = only(shifts.f_ne(0)?.f_any_dim(1, false)?)?;
        let terms = shifts.f_to_kind(list.kind)?.f_unsqueeze(2)?.f_mul(&shifted.f_unsqueeze(1)?)?;
        match &list.batch {
            Some(batch) => {
                let own = in_range(batch.f_index_select(0, &i)?, systems)?;
                cells = cells.f_index_add(0, &own, &terms)?;
            }
            None => cells.f_select(0, 0)?.f_copy_(&terms.f_sum_dim_intlist(0, false, None)?)?,
        }
    }
    let poison = |sums: Tensor| match &failed {
        Some(failed) => sums.f_masked_fill(failed, f64::NAN),
        None => Ok(sums),
    };
    Ok((poison(positions)?, poison(cells)?))
}

fn slot_gradients(job: &Pullback) -> Result<Tensor> {
    let (deltas, distances) = (&job.at.deltas, &job.at.distances);
    let mut gradient =
        job.grad_deltas.as_ref().map_or_else(|| deltas.f_zeros_like(), Tensor::f_detach)?;
    if let Some(outer) = &job.grad_distances {
        let per_length = outer.f_div(distances)?.f_masked_fill(&distances.f_eq(0)?, 0)?;
        gradient = gradient.f_add(&deltas.f_mul(&per_length.f_unsqueeze(1)?)?)?;
    }
    Ok(gradient.f_masked_fill(&distances.f_isnan()?.f_unsqueeze(1)?, f64::NAN)?)
}

#[cfg(test)]
mod tests {
    use tch::kind::{DOUBLE_CPU, INT64_CPU};

    use super::*;
    use crate::request::{Indices, Point};

    /// Torch's operators run anywhere, so this needs no GPU.
    #[test]
    fn it_agrees_with_the_cpus_kernel() {
        tch::manual_seed(0);
        let (deltas, distances) =
            (Tensor::rand([40, 3], DOUBLE_CPU), Tensor::rand([40], DOUBLE_CPU));
        let shifts = Tensor::randint_low(-1, 2, [40, 3], INT64_CPU).to_kind(Kind::Float);
        let fine = Tensor::randint(4, [2, 40], INT64_CPU);
        let batches = [[0i64, 1, 1, 0], [0, 1, 2, 0]].map(|batch| Tensor::from_slice(&batch));
        for status in [&[][..], &[0i64, 30, 40, 30], &[1, 0, 40, 40]].map(Tensor::from_slice) {
            for pairs in [&fine, &(&fine - 1)] {
                for batch in [None, Some(&batches[0]), Some(&batches[1])] {
                    let indices = Indices { pairs, shifts: Some(&shifts), batch };
                    let (deltas, distances, status) = (&deltas, &distances, &status);
                    let point = Point { indices, deltas, distances, status, atoms: 4 };
                    let job = Pullback::new(point, 2, [Some(deltas), Some(distances)]).unwrap();
                    let found = pull_back_repeatably(&job).unwrap();
                    let expected = crate::cpu::pull_back(&job).unwrap();
                    assert!(found.0.allclose(&expected.0, 1e-9, 1e-9, true));
                    assert!(found.1.allclose(&expected.1, 1e-9, 1e-9, true));
                }
            }
        }
    }
}
