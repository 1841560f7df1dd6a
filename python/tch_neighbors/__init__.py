"""Fast, exact neighbour lists for PyTorch on CUDA and the CPU, whose errors are never silent."""

from . import _fakes as _fakes
from . import _unread as _unread
from . import _vmap as _vmap
from . import aoti, distributed, integrations, nnpops, scriptable
from ._cells import CellList, CellOutputs, cell_list
from ._errors import (
    CudaUnavailable,
    InvalidBatch,
    InvalidCell,
    InvalidExclusion,
    InvalidQueryBatch,
    InvalidRadius,
    InvalidType,
    InvalidTypeCutoffs,
    LimitExceeded,
    NeighborError,
    NonFinitePosition,
    NonFiniteQuery,
    NotReplayed,
    OutOfMemory,
    SizeUnknownInCapture,
    TooManyNeighbors,
    TooManyPairs,
    TooManyTriplets,
)
from ._library import __version__, cmake_prefix_path, library_path
from ._list import NeighborList
from ._matrix import MatrixOutputs, NeighborMatrix
from ._partition import partition
from ._result import NeighborPairs, Outputs
from ._search import cross_pairs, neighbor_matrix, neighbor_pairs
from ._status import NeighborStatus
from ._triplets import TripletOutputs, Triplets
from ._vectors import pair_vectors

__all__ = [
    "CellList",
    "CellOutputs",
    "CudaUnavailable",
    "InvalidBatch",
    "InvalidCell",
    "InvalidExclusion",
    "InvalidQueryBatch",
    "InvalidRadius",
    "InvalidType",
    "InvalidTypeCutoffs",
    "LimitExceeded",
    "MatrixOutputs",
    "NeighborError",
    "NeighborList",
    "NeighborMatrix",
    "NeighborPairs",
    "NeighborStatus",
    "NonFinitePosition",
    "NonFiniteQuery",
    "NotReplayed",
    "OutOfMemory",
    "Outputs",
    "SizeUnknownInCapture",
    "TooManyNeighbors",
    "TooManyPairs",
    "TooManyTriplets",
    "TripletOutputs",
    "Triplets",
    "__version__",
    "aoti",
    "cell_list",
    "cmake_prefix_path",
    "cross_pairs",
    "distributed",
    "integrations",
    "library_path",
    "neighbor_matrix",
    "neighbor_pairs",
    "nnpops",
    "pair_vectors",
    "partition",
    "scriptable",
]
