//! The wider search whose pairs a list with a skin keeps, as candidates for its next calls.

use tch::{Device, Kind, Tensor};

use super::checked::Request;
use super::declared::{Inputs, Options, System};
use super::pbc::Pbc;
use crate::base::Result;
use crate::base::limits::{CUTOFFS, MAX_PAIRS};

/// The number of tensors that [`watched`] gives.
pub(crate) const WATCHED: usize = 6;

/// The tensors that the wider search applies. Any change to one calls for new candidates.
///
/// The others depend on distances, and each call applies them to the candidates.
pub(crate) fn watched(inputs: &Inputs) -> [&Option<Tensor>; WATCHED] {
    let Inputs {
        positions: _,
        cell: _,
        pbc: _,
        types: _,
        type_cutoffs: _,
        radii: _,
        batch,
        centers,
        groups,
        active,
        exclusions,
        exclusion_shifts,
    } = inputs;
    [batch, centers, groups, active, exclusions, exclusion_shifts]
}

/// Everything but values that candidates depend on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wider {
    options: Options,
    /// Of the watched tensors.
    pub bytes: [Option<usize>; WATCHED],
    device: Device,
    kind: Kind,
    atoms: usize,
    systems: Option<usize>,
}

impl Wider {
    /// `None` if candidates cannot serve the request.
    pub fn of(request: &Request, skin: f64) -> Option<Self> {
        let Options {
            capacity: _,
            shifts: _,
            index_dtype: _,
            sorted: _,
            min_cutoff: _,
            max_neighbors: _,
            cutoff,
            full,
            self_pairs,
            algorithm,
            tie_tolerance: None,
            symmetrize: None,
        } = request.options
        else {
            return None;
        };
        let options = Options::new(cutoff + skin).full(full).self_pairs(self_pairs);
        let bytes = |tensor: &Tensor| tensor.numel() * tensor.kind().elt_size_in_bytes();
        (request.atoms > 0 && cutoff + skin < *CUTOFFS.end()).then(|| Self {
            options: options.algorithm(algorithm).sorted(true).shifts(true).index_dtype(Kind::Int),
            bytes: watched(&request.inputs).map(|tensor| tensor.as_ref().map(bytes)),
            device: request.device,
            kind: request.kind,
            atoms: request.atoms,
            systems: request.systems(),
        })
    }

    pub fn reach(&self) -> f64 {
        self.options.cutoff
    }

    /// The search itself, for the request that this was made of.
    pub fn request(&self, request: &Request, room: Option<usize>) -> Result<Request> {
        let inputs = &request.inputs;
        let [batch, centers, groups, active, exclusions, exclusion_shifts] =
            watched(inputs).map(Option::as_ref);
        let axes = || Pbc::Axes(request.lattices().pbc(0));
        let system = System {
            cell: inputs.cell.as_ref(),
            pbc: Some(inputs.pbc.as_ref().map_or_else(axes, Pbc::Tensor)),
            batch,
            centers,
            groups,
            active,
            exclusions,
            exclusion_shifts,
            ..System::new(&inputs.positions)
        };
        Request::new(&system, &Options { capacity: room, ..self.options })
    }
}

/// With more candidates than this for a list of so many slots, a fresh search is the faster.
pub(crate) fn most_candidates(slots: usize) -> usize {
    (16 * slots + (1 << 20)).min(MAX_PAIRS)
}
