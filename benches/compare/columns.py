"""Which tables the document has, and what stands in their columns."""

from collections.abc import Callable
from dataclasses import dataclass

from .results import Row


@dataclass(frozen=True)
class Derived:
    """A column that is computed from a row, and from the other rows of its table."""

    title: str
    value: Callable[[Row, list[Row]], float | None]


@dataclass(frozen=True)
class Table:
    """A column that no row has a figure for is left out."""

    title: str
    kind: str
    legend: str
    columns: list[str | Derived]


def _quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def _ratio(title: str, above: str, *below: str) -> Derived:
    return Derived(title, lambda row, _: _quotient(row.first(above), row.first(*below)))


def _gain_from_threads(row: Row, rows: list[Row]) -> float | None:
    alone = next(other for other in rows if other.workload == row.workload)
    if alone is row or alone.threads != 1:
        return None
    return _quotient(alone.first("Plain"), row.first("Plain"))


_THREADS = Derived("Threads", lambda row, _: row.threads)
_VECTORS = Table(
    "Vectors for a given list",
    "vectors",
    "`pair_vectors` on a model's list, beside a copy that moves as many bytes as it reads and"
    " writes, and beside indexing in plain torch. On a GPU all three are graph replays.",
    [
        *(_THREADS, "Pairs", "Copy", "pair_vectors", "torch"),
        _ratio("Times the copy", "pair_vectors", "Copy"),
    ],
)
_REVERSE = Table(
    "The reverse of each pair",
    "reverse",
    "`reverse` on a sorted full list, beside a stable `argsort` of its `j`.",
    [_THREADS, "Pairs", "reverse", "argsort", _ratio("Speed-up", "argsort", "reverse")],
)
_SLOW = Table(
    "Awkward inputs",
    "slow",
    "Each beside the same call on a uniform periodic cube with as many pairs, and at least as many"
    " atoms. Calls have a capacity, and on a GPU are graph replays.",
    [
        *(_THREADS, "Atoms", "Pairs", "Time", "Ordinary atoms", "Ordinary pairs", "Ordinary time"),
        _ratio("Times slower", "Time", "Ordinary time"),
    ],
)
_AS_TIMED = (
    " A GPU replays a float32 call with room for 5% more pairs, and a CPU makes a float64 list of"
    " exact size."
)
_NEAREST = Table(
    "Nearest neighbours",
    "nearest",
    "A full list with int64 indices and shifts, under the workload's cutoff and under `inf`. Union"
    " also makes it symmetric. The k-d tree, with its build, is CuPy's or SciPy's." + _AS_TIMED,
    [
        *(_THREADS, "Atoms", "Pairs", "Floor", "Cutoff", "Infinite", "Union", "Scratch B/atom"),
        *("k-d tree", _ratio("Speed-up", "k-d tree", "Infinite")),
    ],
)
_CROSS = Table(
    "Between two sets",
    "cross",
    "`cross_pairs` from a grid of probes, beside SciPy's faster method with its build." + _AS_TIMED,
    [
        *(_THREADS, "Queries", "Atoms", "Pairs", "Time", "k-d tree"),
        _ratio("Speed-up", "k-d tree", "Time"),
    ],
)
_SELECT = Table(
    "Selections",
    "select",
    "A model's call with one selection that removes little, in times the plain call. Then a"
    " compact eighth of the atoms as `centers`, in times all of them." + _AS_TIMED,
    [
        *(_THREADS, "Pairs", "Plain"),
        *(
            _ratio(name, name, "Plain")
            for name in ("min_cutoff", "types", "radii", "groups", "exclusions", "active")
        ),
        _ratio("An eighth", "An eighth", "All centres"),
    ],
)

GPU = [
    Table(
        "The calls that models make",
        "model",
        "A float32 full list with int64 indices and shifts. Floor: a `fill_` of 44 bytes a pair."
        " Floor to Training are graph replays, with room for 5% more pairs. Backward adds the"
        " gradient to positions and cell, and Training the second backward too. Exact, with no"
        " capacity, and the other libraries are eager. They use their best method: vesin in"
        " float64, nvalchemi for indices only.",
        [
            *("Atoms", "Pairs", "Floor", "Plain", "Sorted", "Matrix", "Backward", "Training"),
            *("Exact", "vesin", "nvalchemi"),
        ],
    ),
    Table(
        "Their derivatives",
        "model",
        "Each includes the search. torch replays our search, and then takes deltas by indexing"
        " and gradients by autograd. vesin is eager, in float64.",
        [
            *("Backward", "torch backward", "vesin backward"),
            *("Training", "torch training", "vesin training"),
        ],
    ),
    _VECTORS,
    _REVERSE,
    _SLOW,
    _NEAREST,
    _CROSS,
    _SELECT,
    Table(
        "Half lists, and their variants",
        "search",
        "Floor: a replayed `fill_` of 24 bytes a pair. Graph: a replay of one whole call, status"
        " included. Kernels: the summed times of a call's kernels, copies and memsets. Scratch:"
        " peak memory less the outputs. Other libraries use their best method. Speed-up: their"
        " kernels over our graph, or over our eager time at exact size.",
        [
            *("Pairs", "Floor", "Graph", "Eager", "Kernels", "Launches", "Peak MB"),
            *("Scratch B/atom", "vesin kernels", "vesin eager"),
            _ratio("Speed-up on vesin", "vesin kernels", "Graph", "Eager"),
            *("NNPOps kernels", "NNPOps eager"),
            _ratio("Speed-up on NNPOps", "NNPOps kernels", "Graph", "Eager"),
        ],
    ),
    Table(
        "The cost of checking",
        "host",
        "The host's time for a call, with an idle GPU. The smallest graph replays one `fill_`.",
        [
            *("One small fill_", "Status deferred", "Checked at once", "Count read with .item()"),
            _ratio("Deferred, in fills", "Status deferred", "One small fill_"),
            "Smallest graph",
        ],
    ),
]

CPU = [
    Table(
        "The calls that models make",
        "model",
        "A float64 full list with int64 indices and shifts, of exact size, in fresh outputs. vesin"
        " does not sort, and takes a batch one system at a time.",
        [
            *(_THREADS, "Atoms", "Pairs", "Plain", "Sorted", "vesin"),
            _ratio("vesin / plain", "vesin", "Plain"),
            _ratio("vesin / sorted", "vesin", "Sorted"),
            Derived("Gain from threads", _gain_from_threads),
        ],
    ),
    _VECTORS,
    _REVERSE,
    _SLOW,
    _NEAREST,
    _CROSS,
    _SELECT,
    Table(
        "Half lists, and their variants",
        "search",
        "With fresh outputs. Other libraries use their best method.",
        [_THREADS, "Pairs", "Eager", "vesin eager", _ratio("Speed-up", "vesin eager", "Eager")],
    ),
]
