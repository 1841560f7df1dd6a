//! Makes rows of nearest neighbours symmetric.

use super::held::{Held, Rows};
use crate::base::Result;
use crate::cpu::memory::reserve;
use crate::cpu::parallel::{map, ranges};
use crate::cpu::sinks::Neighbor;
use crate::geometry::Shift;
use crate::request::Symmetrize;

/// The centre, as its neighbour sees it.
fn mirror(centre: usize, neighbor: &Neighbor) -> Neighbor {
    Neighbor { atom: centre as u32, shift: Shift::ZERO - neighbor.shift }
}

fn is_mutual(rows: &Rows, centre: usize, neighbor: &Neighbor) -> bool {
    rows[neighbor.atom as usize].binary_search(&mirror(centre, neighbor)).is_ok()
}

pub(super) fn symmetric(rows: &Rows, how: Symmetrize) -> Result<Vec<Held>> {
    let added = if how == Symmetrize::Union { missing_mirrors(rows)? } else { Vec::new() };
    let parts = map(ranges(rows.len()), |centres| {
        let mut held = Held::default();
        let mut added = &added[added.partition_point(|&(row, _)| (row as usize) < centres.start)..];
        for centre in centres {
            let more = added.iter().take_while(|&&(row, _)| row as usize == centre).count();
            let more = added.split_off(..more).unwrap_or_default();
            let keeps =
                |neighbor: &_| how == Symmetrize::Union || is_mutual(rows, centre, neighbor);
            held.add_row(centre as u32, |neighbors| {
                let start = neighbors.len();
                reserve(neighbors, rows[centre].len() + more.len())?;
                neighbors.extend(rows[centre].iter().copied().filter(keeps));
                neighbors.extend(more.iter().map(|&(_, neighbor)| neighbor));
                neighbors[start..].sort_unstable();
                Ok(())
            })?;
        }
        Ok(held)
    })?;
    parts.into_iter().collect()
}

/// Each with the row that lacks it, in the order of the rows.
fn missing_mirrors(rows: &Rows) -> Result<Vec<(u32, Neighbor)>> {
    let parts = map(ranges(rows.len()), |centres| -> Result<_> {
        let mut missing = Vec::new();
        for centre in centres {
            reserve(&mut missing, rows[centre].len())?;
            let lonely = rows[centre].iter().filter(|neighbor| !is_mutual(rows, centre, neighbor));
            missing.extend(lonely.map(|neighbor| (neighbor.atom, mirror(centre, neighbor))));
        }
        Ok(missing)
    })?;
    let mut missing = Vec::new();
    for part in parts {
        let mut part = part?;
        reserve(&mut missing, part.len())?;
        missing.append(&mut part);
    }
    missing.sort_unstable_by_key(|&(row, _)| row);
    Ok(missing)
}
