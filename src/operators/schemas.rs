//! Every operator's schema and kernel. `docs/embedding.md` describes the public ones.
//!
//! Saved models name these schemas. An operator may gain arguments with defaults at its end, and
//! results that only such an argument turns on; nothing else may change.

use once_cell::sync::OnceCell;

use super::declared::SHARED;
use super::values::{Arguments, Kernel, Reply};
use super::{bridge, derivatives, derive, failure, lists, nnpops, search, statuses};
use crate::base::Result;
use crate::ffi::bridge::Derivative::{self, *};
use crate::{diagnose, ffi};

/// In a schema, `SHARED` stands for the shared arguments and `SYSTEM` for the first four of them.
/// A name that starts with `_` serves the Python package alone, and is in no saved model.
const OPERATORS: &[(&str, Kernel, Derivative)] = &[
    (
        "neighbor_pairs(Tensor positions, float cutoff, SHARED) -> Tensor[]",
        search::exact_pairs,
        Search,
    ),
    (
        "neighbor_pairs_padded(Tensor positions, float cutoff, SymInt capacity, bool check=True, \
         SHARED) -> Tensor[]",
        search::padded_pairs,
        Search,
    ),
    (
        "neighbor_matrix(Tensor positions, float cutoff, SHARED) -> Tensor[]",
        search::exact_matrix,
        Search,
    ),
    (
        "neighbor_matrix_padded(Tensor positions, float cutoff, SymInt width, bool check=True, \
         SHARED) -> Tensor[]",
        search::padded_matrix,
        Search,
    ),
    (
        "cross_pairs(Tensor queries, Tensor points, float cutoff, Tensor? query_batch=None, \
         SHARED) -> Tensor[]",
        search::exact_cross,
        Search,
    ),
    (
        "cross_pairs_padded(Tensor queries, Tensor points, float cutoff, SymInt capacity, \
         bool check=True, Tensor? query_batch=None, SHARED) -> Tensor[]",
        search::padded_cross,
        Search,
    ),
    (
        "list_pairs(Tensor positions, float cutoff, LIST, bool check=True, SHARED) -> Tensor[]",
        search::list_pairs,
        Search,
    ),
    (
        "cell_list(Tensor positions, float cutoff, bool check=True, SYSTEM) -> Tensor[]",
        search::cell_list,
        Constant,
    ),
    (
        "reverse_pairs(Tensor pairs, Tensor status, Tensor? type_cutoffs=None) -> Tensor",
        search::reverse_pairs,
        Constant,
    ),
    (
        "system_offsets(Tensor pairs, Tensor status, Tensor? batch, SymInt systems) -> Tensor",
        search::system_offsets,
        Constant,
    ),
    ("within(LONGER, float cutoff, bool origins=False) -> Tensor[]", derive::exact_within, Within),
    (
        "within_padded(LONGER, float cutoff, SymInt capacity, bool check=True, \
         bool origins=False) -> Tensor[]",
        derive::padded_within,
        Within,
    ),
    (
        "triplets(Tensor pairs, Tensor status, Tensor offsets) -> Tensor[]",
        derive::triplets,
        Constant,
    ),
    (
        "triplets_padded(Tensor pairs, Tensor status, Tensor offsets, SymInt capacity, \
         bool check=True) -> Tensor[]",
        derive::triplets,
        Constant,
    ),
    (
        "partition(Tensor positions, int parts, int? only=None, SYSTEM) -> Tensor",
        search::partition,
        Constant,
    ),
    ("checked(Tensor value, Tensor status) -> Tensor", statuses::checked, Checked),
    (
        "pair_vectors(Tensor positions, Tensor pairs, Tensor? shifts=None, Tensor? cell=None, \
         Tensor? batch=None) -> (Tensor deltas, Tensor distances)",
        derivatives::pair_vectors,
        PairVectors,
    ),
    (
        "pair_gradients(Tensor? grad_deltas, Tensor? grad_distances, POINT, SymInt cells) -> \
         (Tensor, Tensor)",
        derivatives::pair_gradients,
        PairGradients,
    ),
    (
        "pair_tangents(Tensor? tangent_positions, Tensor? tangent_cells, Tensor? grad_distances, \
         POINT, int wanted) -> Tensor[]",
        derivatives::pair_tangents,
        PairTangents,
    ),
    ("nnpops_pairs(NNPOPS", nnpops::get_neighbor_pairs, Composite),
    (
        "nnpops_search(Tensor positions, float cutoff, int max_num_neighbors, bool check, \
         Tensor cell, Tensor? batch, bool shifts) -> Tensor[]",
        nnpops::search,
        Search,
    ),
    ("_status_check(Tensor status) -> bool", statuses::check, Hidden),
    ("_status_poll(Tensor status) -> bool", statuses::poll, Hidden),
    ("_status_reset(Tensor status) -> ()", statuses::reset, Hidden),
    ("_status_snapshot(Tensor status) -> Tensor?", statuses::snapshot, Hidden),
    ("_status_spare_count(Tensor status) -> Tensor?", statuses::spare_count, Hidden),
    ("_unread_failures() -> str[]", statuses::unread_failures, Hidden),
    ("_list_capacity(LIST) -> int?", lists::capacity, Hidden),
    ("_list_check(LIST) -> ()", lists::check, Hidden),
    ("_list_freeze(LIST, bool frozen) -> ()", lists::freeze, Hidden),
    ("_list_may_grow(LIST) -> bool", lists::may_grow, Hidden),
    ("_list_continue_checkpoint(LIST) -> ()", lists::continue_checkpoint, Hidden),
    ("_list_follow(LIST, Tensor status, int atoms) -> ()", lists::follow, Hidden),
    ("_list_rebuilds(LIST) -> int", lists::rebuilds, Hidden),
    ("_list_reserve(LIST, int pairs) -> ()", lists::reserve, Hidden),
    ("_take_error() -> Dict(str, Any)", failure::take, Hidden),
    ("_diagnose() -> (str report, int problems)", report_diagnosis, Hidden),
    ("_register_nnpops() -> ()", |_, _| register_nnpops(), Hidden),
];

/// The operators that wait for the GPU.
const WAITING: &[&str] =
    &["neighbor_pairs(", "neighbor_matrix(", "cross_pairs(", "within(", "triplets(", "partition("];

fn spelled_out(schema: &str) -> String {
    const NNPOPS: &str = "Tensor positions, Scalar cutoff, Scalar max_num_neighbors, \
        Tensor box_vectors, bool checkErrors) -> (Tensor neighbors, Tensor deltas, \
        Tensor distances, Tensor num_pairs)";
    const POINT: &str = "Tensor pairs, Tensor deltas, Tensor distances, Tensor status, \
        Tensor? shifts, Tensor? batch, SymInt atoms";
    const LONGER: &str = "Tensor pairs, Tensor deltas, Tensor distances, Tensor status, \
        Tensor? shifts, Tensor? offsets, Tensor positions, Tensor? points";
    schema
        .replace("LONGER", LONGER)
        .replace("POINT", POINT)
        .replace("SHARED", &SHARED.join(", "))
        .replace("SYSTEM", &SHARED[..4].join(", "))
        .replace("LIST", "__torch__.torch.classes.tch_neighbors.ListState state")
        .replace("NNPOPS", NNPOPS)
}

fn define(space: &str, &(schema, kernel, derivative): &(&str, Kernel, Derivative)) -> Result<()> {
    let waits = WAITING.iter().any(|start| schema.starts_with(start));
    bridge::define(space, &spelled_out(schema), kernel, derivative, waits)
}

/// Makes the `tch_neighbors` operators known to libtorch. Call it before `CModule::load`.
///
/// Calling it again, or beside the shared library, does nothing.
///
/// # Errors
/// When the process has another release of libtorch than this was built for, or a copy of this
/// library whose operators differ.
pub fn register() -> Result<()> {
    static REGISTERED: OnceCell<()> = OnceCell::new();
    ffi::keep_cuda_linked();
    let define_all = || {
        ffi::runtime::tchn_require_torch_release().into_result()?;
        let is_first_copy = !bridge::is_defined("tch_neighbors::neighbor_pairs");
        // SAFETY: the cell lets one thread in, and nothing is defined before this.
        unsafe { bridge::open(is_first_copy) }?;
        OPERATORS.iter().try_for_each(|row| match is_first_copy {
            true => define("tch_neighbors", row),
            false => bridge::require_defined(&format!("tch_neighbors::{}", spelled_out(row.0))),
        })
    };
    REGISTERED.get_or_try_init(define_all).copied()
}

/// Also provides `neighbors::getNeighborPairs`, so that models saved against NNPOps load unchanged.
///
/// If NNPOps itself is already loaded, its operator stays. Do not load NNPOps afterwards: it would
/// define the name a second time, which libtorch treats as fatal.
pub fn register_nnpops() -> Result<()> {
    static REGISTERED: OnceCell<()> = OnceCell::new();
    register()?;
    let define_theirs = || match bridge::is_defined("neighbors::getNeighborPairs") {
        true => Ok(()),
        false => {
            define("neighbors", &("getNeighborPairs(NNPOPS", nnpops::get_neighbor_pairs, Composite))
        }
    };
    REGISTERED.get_or_try_init(define_theirs).copied()
}

fn report_diagnosis(_: Arguments, reply: &mut Reply) -> Result<()> {
    let diagnosis = diagnose::diagnose();
    reply.text(&diagnosis.to_string()).count(diagnosis.problems().len());
    Ok(())
}
