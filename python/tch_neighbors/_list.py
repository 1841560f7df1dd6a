"""A neighbour list for loops."""

import functools
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.compiler import is_dynamo_compiling
from typing_extensions import Unpack

from ._arguments import ArrayLike, as_type_cutoffs, number, optional_count, whole_number
from ._calls import LIST_PAIRS, ask, search
from ._declared import DEFAULTS, Options
from ._errors import TooManyPairs
from ._result import Outputs
from ._search import RepeatedSearch
from ._status import NeighborStatus, is_recording

T = TypeVar("T")


class NeighborList(RepeatedSearch):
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
        if unknown := options.keys() - DEFAULTS.keys():
            raise TypeError(f"keywords: expected {', '.join(DEFAULTS)}, got {', '.join(unknown)}")
        self._cutoff = number("cutoff", cutoff)
        self._skin = number("skin", skin)
        self._type_cutoffs = as_type_cutoffs(type_cutoffs)
        self._options = {**DEFAULTS, **options}
        start = optional_count("capacity", capacity)
        self._state = torch.classes.tch_neighbors.ListState(self._skin, start)

    def _search(self, positions: Tensor, shared: tuple[object, ...]) -> list[Tensor]:
        if is_dynamo_compiling():
            return list(self._search_at_graph_break(positions, shared))
        if is_recording():
            raise RuntimeError("a NeighborList cannot be traced or exported: use neighbor_pairs")
        return search(LIST_PAIRS, positions, self._cutoff, self._state, False, *shared)

    _search_at_graph_break = _disable_dynamo(_search)

    def run(self, step: Callable[[Outputs], T], positions: Tensor, **system: ArrayLike) -> T:
        """Queues `step` behind the search and only then checks; on overflow, repeats both.

        A step that is repeated has seen NaN, so it should change nothing outside itself. What it
        raised then is dropped, and any other fault of the search comes before its own error.
        """
        return self._run(step, NeighborStatus.check, positions, system)

    def _run(
        self,
        step: Callable[[Outputs], T],
        check: Callable[[NeighborStatus], None],
        positions: Tensor,
        system: dict[str, ArrayLike],
    ) -> T:
        while True:
            outputs, status = self(positions, **system).defer_all()
            try:
                result = step(outputs)
            except Exception:
                # The NaN of a failed search may be what upset the step.
                if self._stands(check, status):
                    raise
            else:
                if self._stands(check, status):
                    return result

    def _stands(self, check: Callable[[NeighborStatus], None], status: NeighborStatus) -> bool:
        """False for a search that is to be repeated."""
        try:
            check(status)
        except TooManyPairs:
            if self._frozen:
                raise
            return False
        return True

    @property
    def _frozen(self) -> bool:
        return bool(ask("_list_frozen", self._state))

    def check(self) -> None:
        """Waits for the calls still in flight, and raises an error that nobody has read."""
        ask("_list_check", self._state)

    @property
    def capacity(self) -> int | None:
        """The slots of the next call, if the number of atoms stays the same."""
        capacity: int | None = ask("_list_capacity", self._state)
        return capacity

    @property
    def rebuilds(self) -> int:
        """How often the atoms have been binned anew. With a skin on a GPU, reading this waits."""
        return int(ask("_list_rebuilds", self._state))

    def reserve(self, pairs: int) -> None:
        """Makes room for `pairs` pairs and headroom, even when frozen."""
        ask("_list_reserve", self._state, whole_number("pairs", pairs))

    def freeze(self) -> None:
        """Stops the capacity from growing by itself, so that shapes match a captured graph's."""
        ask("_list_freeze", self._state, True)

    def unfreeze(self) -> None:
        """Lets the capacity grow again."""
        ask("_list_freeze", self._state, False)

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
