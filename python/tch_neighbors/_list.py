"""A neighbour list for loops."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from torch import Tensor
from torch._compile import _disable_dynamo
from torch.compiler import is_dynamo_compiling
from typing_extensions import Unpack

from ._arguments import (
    ArrayLike,
    Options,
    cutoff_table,
    number,
    shared_arguments,
    whole_number,
    with_defaults,
)
from ._errors import TooManyPairs, typed
from ._library import operators
from ._result import NeighborPairs, Outputs
from ._reverse import obstacle_to_reverse
from ._status import control, is_recording

T = TypeVar("T")

_list_pairs = operators._list_pairs.default._op


class NeighborList:
    """A search to repeat, with the speed of a fixed capacity and no number to guess.

    The first call waits, to count the pairs, unless `capacity` gives a size to start with. Later
    calls never wait: the capacity keeps headroom and grows ahead of need. A sudden jump still
    raises `TooManyPairs`, by which time the list has grown. `options` are `neighbor_pairs`' own.

    With a `skin`, the atoms stay in bins that much wider than the cutoff until one has strayed or
    the cell has changed too much. The pairs are always those of a fresh search.
    """

    def __init__(
        self,
        cutoff: float,
        *,
        capacity: int | None = None,
        skin: float = 0.0,
        type_cutoffs: ArrayLike = None,
        **options: Unpack[Options],
    ) -> None:
        self._cutoff = cutoff
        self._skin = number("skin", skin)
        self._type_cutoffs = cutoff_table(type_cutoffs)
        self._options = with_defaults(options)
        self._option_values = tuple(self._options.values())
        self._frozen = False
        self._handle = control("list.new", value=self._skin)
        weakref.finalize(self, control, "list.drop", None, self._handle)
        if capacity is not None:
            self._control("start_with", whole_number("capacity", capacity))

    def _control(self, action: str, value: float = 0) -> int:
        return control(f"list.{action}", None, self._handle, value)

    def __call__(
        self,
        positions: Tensor,
        *,
        cell: ArrayLike = None,
        pbc: ArrayLike = None,
        batch: Tensor | None = None,
        types: Tensor | None = None,
        type_cutoffs: ArrayLike = None,
        centers: Tensor | None = None,
    ) -> NeighborPairs:
        """Searches, into fresh padded tensors. Raises an earlier call's unread error.

        `type_cutoffs` stands in for the list's own table during this call.
        """
        table = self._type_cutoffs if type_cutoffs is None else type_cutoffs
        shared = shared_arguments(cell, pbc, batch, self._option_values, types, table, centers)
        search = self._search_at_graph_break if is_dynamo_compiling() else self._search
        return search(positions, shared, centers)

    def _search(
        self, positions: Tensor, shared: tuple[object, ...], centers: Tensor | None
    ) -> NeighborPairs:
        if is_recording():
            raise RuntimeError("a NeighborList cannot be traced or exported: use neighbor_pairs")
        try:
            results = _list_pairs(positions, self._cutoff, self._handle, *shared)
        except RuntimeError as error:
            raise typed(error) from None
        options = self._options
        no_reverse = obstacle_to_reverse(
            options["full"], options["sorted"], options["max_neighbors"], centers
        )
        return NeighborPairs(results, self._cutoff, False, no_reverse)

    _search_at_graph_break = _disable_dynamo(_search)

    def run(self, step: Callable[[Outputs], T], positions: Tensor, **system: ArrayLike) -> T:
        """Queues `step` behind the search and only then checks; on overflow, repeats both.

        A step that is repeated has seen NaN, so it should change nothing outside itself.
        """
        while True:
            outputs, status = self(positions, **system).defer_all()
            result = step(outputs)
            try:
                status.check()
                return result
            except TooManyPairs:
                if self._frozen:
                    raise

    def check(self) -> None:
        """Waits for the calls still in flight, and raises an error that nobody has read."""
        self._control("check")

    @property
    def capacity(self) -> int | None:
        """The slots of the next call, if the number of atoms stays the same."""
        capacity = self._control("capacity")
        return None if capacity < 0 else capacity

    @property
    def rebuilds(self) -> int:
        """How often the atoms have been binned anew. With a skin on a GPU, reading this waits."""
        return self._control("rebuilds")

    def reserve(self, pairs: int) -> None:
        """Makes room for `pairs` pairs and headroom, even when frozen."""
        self._control("reserve", whole_number("pairs", pairs))

    def freeze(self) -> None:
        """Stops the capacity from growing by itself, so that shapes match a captured graph's."""
        self._control("freeze", 1)
        self._frozen = True

    def unfreeze(self) -> None:
        """Lets the capacity grow again."""
        self._control("freeze", 0)
        self._frozen = False

    def __reduce__(self) -> tuple[Callable[[], "NeighborList"], tuple[()], dict[str, bool]]:
        """A copy starts with the same capacity, and shares nothing."""
        new = functools.partial(
            type(self),
            self._cutoff,
            capacity=self.capacity,
            skin=self._skin,
            type_cutoffs=self._type_cutoffs,
            **self._options,
        )
        return new, (), {"frozen": self._frozen}

    def __setstate__(self, state: dict[str, bool]) -> None:
        if state["frozen"]:
            self.freeze()
