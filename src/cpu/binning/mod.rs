//! The index: atoms sorted by system, bin and number. An atom's rank in that order is its place.
//!
//! A system's places are its atoms' numbers, and bins that follow each other along the last axis
//! have consecutive places. Bins are found by binary search, so empty space costs nothing, and no
//! layout can make them collide.

mod shell;
mod sort;
mod systems;
mod vast;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) use self::shell::{Run, Shell};
pub(super) use self::systems::{System, Systems};
use super::filter::Cloud;
use super::parallel::{tabulate, tabulate_ranges};
use crate::base::{Fault, Result};
use crate::geometry::{Bin, Real, Vec3};
use crate::request::{Request, host_rows};

#[derive(Clone, Copy)]
pub(super) struct Atom<T> {
    pub position: Vec3<T>,
    /// `position - wrap @ cell` lies in its bin.
    pub wrap: Vec3<i32>,
    pub index: u32,
}

/// All but `systems` go by place.
pub(super) struct Binned<T> {
    pub systems: Systems,
    pub atoms: Vec<Atom<T>>,
    pub bins: Vec<Bin>,
    pub cloud: Cloud,
}

/// The request's positions, whose type `T` must be.
pub(super) fn positions<T: Real>(request: &Request) -> &[Vec3<T>] {
    assert_eq!(T::KIND, request.kind);
    // SAFETY: a request's positions are contiguous, of this type, with a row for each atom.
    unsafe { host_rows(&request.inputs.positions, request.atoms) }
}

impl<T: Real> Binned<T> {
    /// Finds every fault of the batch, the cells and the positions on the way. Only bins with a
    /// `skin` can be [`refreshed`](Self::refreshed).
    pub fn new(request: &Request, skin: Option<f64>) -> Result<Result<Self, Fault>> {
        let (positions, cutoff) = (positions::<T>(request), request.options.cutoff);
        let bin_width = cutoff + skin.unwrap_or(0.0);
        let mut systems = match Systems::new(request, bin_width, skin.is_none())? {
            Ok(systems) => systems,
            Err(fault) => return Ok(Err(fault)),
        };
        let mut located = match systems.locate(positions)? {
            Ok(located) => located,
            Err(fault) => return Ok(Err(fault)),
        };
        vast::refine(&mut systems, positions, &mut located)?;

        let entries = sort::sorted(tabulate_ranges(positions.len(), |atoms| {
            systems.members(atoms).map(|(atom, system)| {
                let bin = if system.mesh.is_one_bin() { Bin::default() } else { located[atom].bin };
                sort::Entry::new(system.atoms.start, bin.bits(), atom)
            })
        })?)?;
        let bins = tabulate(entries.len(), |place| Bin::from_bits(entries[place].key()))?;
        let atoms = tabulate(entries.len(), |place| {
            let atom = entries[place].atom();
            Atom {
                position: positions[atom],
                wrap: located[atom].wrap.unpack(),
                index: atom as u32,
            }
        })?;
        drop((entries, located));
        let cloud = Cloud::new(&systems, &atoms, cutoff)?;
        Ok(Ok(Self { systems, atoms, bins, cloud }))
    }

    /// The same bins with the request's positions and cells, if they still serve. The request has
    /// the shape of the one they were made for.
    pub fn refreshed(self, request: &Request, skin: f64) -> Result<Option<Self>> {
        let (positions, cutoff) = (positions::<T>(request), request.options.cutoff);
        let Self { systems: kept, atoms: earlier, bins, .. } = self;
        let Ok(fresh) = Systems::new(request, cutoff + skin, false)? else { return Ok(None) };
        let Some(systems) = kept.refitted(&fresh, cutoff)? else { return Ok(None) };
        let strayed = AtomicBool::new(false);
        let atoms = tabulate_ranges(positions.len(), |places| {
            systems.members(places).map(|(place, system)| {
                let index = earlier[place].index;
                let position = positions[index as usize];
                let wrap = systems.grid(system).follow(bins[place], position.map(T::into));
                if wrap.is_none() {
                    strayed.store(true, Relaxed);
                }
                Atom { position, wrap: wrap.unwrap_or_default().unpack(), index }
            })
        })?;
        if strayed.into_inner() {
            return Ok(None);
        }
        drop(earlier);
        let cloud = Cloud::new(&systems, &atoms, cutoff)?;
        Ok(Some(Self { systems, atoms, bins, cloud }))
    }
}
