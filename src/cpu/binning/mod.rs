//! The index: atoms sorted by system, bin and number. An atom's rank in that order is its place.
//!
//! A system's places are its members' numbers, and bins that follow each other along the last axis
//! have consecutive places. Bins are found by binary search, so empty space costs nothing, and no
//! layout can make them collide.

mod shell;
mod sort;
mod systems;
mod vast;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) use self::shell::{Run, Shell};
pub(super) use self::systems::{System, Systems};
use self::vast::Located;
use super::filter::Cloud;
use super::members::Members;
use super::parallel::{tabulate, tabulate_ranges};
use crate::base::{Fault, Result};
use crate::geometry::{Bin, Real, Vec3};
use crate::request::Request;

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

/// The sets of a search, on the same bins.
pub(super) struct Sets<T> {
    pub points: Binned<T>,
    queries: Option<Binned<T>>,
}

impl<T: Real> Sets<T> {
    /// Finds every fault of the batches, the cells and the positions on the way. Only bins with a
    /// `skin` can be [`refreshed`](Self::refreshed).
    pub fn new(request: &Request, skin: Option<f64>) -> Result<Result<Self, Fault>> {
        let (set, cutoff) = (sound!(Members::<T>::points(request)), request.options.cutoff);
        let bin_width = cutoff + skin.unwrap_or(0.0);
        let systems = sound!(Systems::new(request, &set.spans, bin_width, skin.is_none()));
        let mut points = Located { places: sound!(systems.locate(&set)), systems, set };
        let mut queries = None;
        if let Some(set) = sound!(points.set.queries(request)) {
            let systems = points.systems.for_queries(&set.spans)?;
            queries = Some(Located { places: sound!(systems.locate(&set)), systems, set });
        }
        vast::refine(&mut points, queries.as_mut())?;
        let queries = queries.map(|queries| Binned::new(queries, Some(&points.systems), cutoff));
        Ok(Ok(Self { queries: queries.transpose()?, points: Binned::new(points, None, cutoff)? }))
    }

    /// The set whose members have rows.
    pub fn centres(&self) -> &Binned<T> {
        self.queries.as_ref().unwrap_or(&self.points)
    }

    /// The same bins with the request's positions and cells, if they still serve. The request has
    /// the shape of the one they were made for.
    pub fn refreshed(self, request: &Request, skin: f64) -> Result<Option<Self>> {
        let Ok(set) = Members::<T>::points(request)? else { return Ok(None) };
        let (positions, cutoff) = (set.positions, request.options.cutoff);
        let Binned { systems: kept, atoms: earlier, bins, .. } = self.points;
        if set.len() < positions.len() || earlier.len() < positions.len() {
            return Ok(None);
        }
        let Ok(fresh) = Systems::new(request, &set.spans, cutoff + skin, false)? else {
            return Ok(None);
        };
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
        Ok(Some(Self { points: Binned { systems, atoms, bins, cloud }, queries: None }))
    }
}

impl<T: Real> Binned<T> {
    /// `searched` are the points' systems, if this is the other set.
    fn new(located: Located<T>, searched: Option<&Systems>, cutoff: f64) -> Result<Self> {
        let Located { set, systems, places } = located;
        let meshes = &searched.unwrap_or(&systems).list;
        let entries = sort::sorted(tabulate_ranges(set.len(), |members| {
            systems.members(members).map(|(member, system)| {
                let is_one_bin = meshes[system.searched].mesh.is_one_bin();
                let bin = if is_one_bin { Bin::default() } else { places[member].bin };
                sort::Entry::new(system.atoms.start, bin.bits(), member)
            })
        })?)?;
        let bins = tabulate(entries.len(), |place| Bin::from_bits(entries[place].key()))?;
        let atoms = tabulate(entries.len(), |place| {
            let member = entries[place].atom();
            let (atom, wrap) = (set.atom(member), places[member].wrap.unpack());
            Atom { position: set.positions[atom], wrap, index: atom as u32 }
        })?;
        drop((entries, places));
        let cloud = Cloud::new(&systems, &atoms, cutoff)?;
        Ok(Self { systems, atoms, bins, cloud })
    }
}
