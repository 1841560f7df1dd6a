"""A neighbour list for loops."""

import functools
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import TypeVar

import torch
from torch import Tensor
from torch._C._autograd import _top_saved_tensors_default_hooks
from torch._compile import _disable_dynamo
from typing_extensions import Unpack

from ._arguments import (
    ArrayLike,
    as_exclusion_shifts,
    as_exclusions,
    as_type_cutoffs,
    number,
    optional_count,
    whole_number,
)
from ._calls import LIST_PAIRS, PADDED_PAIRS, ask, search
from ._declared import DEFAULTS, Options, shared_arguments
from ._errors import TooManyPairs
from ._portable import stated_cutoff
from ._result import Outputs
from ._search import RepeatedSearch
from ._status import NeighborStatus
from ._tracing import is_recording, would_lose_a_check

T = TypeVar("T")

# The defaults of the shared arguments that come before `sorted`.
BEFORE_SORTED = shared_arguments(sorted=True)[:-1]


class NeighborList(RepeatedSearch):
    """A search to repeat, with the speed of a fixed capacity and no number to guess.

    The first call waits, to count the pairs, unless `capacity` gives a size to start with. Later
    calls never wait: the capacity keeps headroom and grows ahead of need. A sudden jump still
    raises `TooManyPairs`, by which time the list has grown. `options` are `neighbor_pairs`' own.

    With a `skin`, the pairs within `cutoff + skin` are kept as candidates, and calls only sift them
    until an atom has strayed by half the skin or the cell has changed too much. The list is always
    that of a fresh sorted search.
    """

    def __init__(
        self,
        cutoff: float,
        *,
        capacity: int | None = None,
        skin: float = 0.0,
        type_cutoffs: ArrayLike = None,
        exclusions: ArrayLike = None,
        exclusion_shifts: ArrayLike = None,
        **options: Unpack[Options],
    ) -> None:
        if unknown := options.keys() - DEFAULTS.keys():
            raise TypeError(f"keywords: expected {', '.join(DEFAULTS)}, got {', '.join(unknown)}")
        self._cutoff = number("cutoff", cutoff)
        self._skin = number("skin", skin)
        self._type_cutoffs = as_type_cutoffs(type_cutoffs)
        self._exclusions = as_exclusions(exclusions)
        self._exclusion_shifts = as_exclusion_shifts(exclusion_shifts)
        self._options = {**DEFAULTS, **options}
        start = optional_count("capacity", capacity)
        self._state = torch.classes.tch_neighbors.ListState(self._skin, start)
        # Compilers cannot look into the state, so they read these.
        self._frozen = False
        self._frozen_capacity: int | None = None
        self._checkpoint: weakref.ref[FunctionType] | None = None

    def _search(self, positions: Tensor, shared: tuple[object, ...]) -> list[Tensor]:
        if self._skin == 0 or self._options["sorted"]:
            return self._search_as_asked(positions, shared)
        # A skin gives the sorted order, also where a compiler or vmap goes past the list's state.
        place = len(BEFORE_SORTED)
        shared = (*shared[:place], *BEFORE_SORTED[len(shared) :], True, *shared[place + 1 :])
        return self._search_as_asked(positions, shared)[:-1]

    def _search_as_asked(self, positions: Tensor, shared: tuple[object, ...]) -> list[Tensor]:
        if not is_recording():
            return self._search_eagerly(positions, shared)
        if self._frozen_capacity is not None:
            capacity = self._frozen_capacity
            cutoff = stated_cutoff(self._cutoff, self._options["max_neighbors"])
            return search(PADDED_PAIRS, positions, cutoff, capacity, False, *shared)
        if would_lose_a_check():
            raise RuntimeError(
                "a NeighborList cannot be traced or exported while its capacity may change: "
                "call it once and freeze() it, or use neighbor_pairs"
            )
        return list(self._search_at_graph_break(positions, shared))

    def _search_eagerly(self, positions: Tensor, shared: tuple[object, ...]) -> list[Tensor]:
        if hooks := _top_saved_tensors_default_hooks(False):
            self._note_checkpoint(hooks[0])
        results = search(LIST_PAIRS, positions, self._cutoff, self._state, False, *shared)
        if self._frozen and self._frozen_capacity is None:
            self._note_capacity()
        return results

    _search_at_graph_break = _disable_dynamo(_search_eagerly)

    def _note_checkpoint(self, pack_hook: object) -> None:
        """Each run of a checkpoint has a hook of its own, which tells its calls from others."""
        if self._checkpoint is not None and self._checkpoint() is pack_hook:
            ask("_list_continue_checkpoint", self._state)
        elif isinstance(pack_hook, FunctionType):
            self._checkpoint = weakref.ref(pack_hook)

    def _note_capacity(self) -> None:
        self._frozen_capacity = self.capacity if self._frozen else None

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
            if not ask("_list_may_grow", self._state):
                raise
            return False
        return True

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
        """How often the list has been searched for anew. With a skin on a GPU, this waits."""
        return int(ask("_list_rebuilds", self._state))

    def reserve(self, pairs: int) -> None:
        """Makes room for `pairs` pairs and headroom, even when frozen."""
        ask("_list_reserve", self._state, whole_number("pairs", pairs))
        self._note_capacity()

    def freeze(self) -> None:
        """Stops the capacity from changing by itself, as a graph, a compiler or export needs."""
        self._set_frozen(True)

    def unfreeze(self) -> None:
        """Lets the capacity change again."""
        self._set_frozen(False)

    def _set_frozen(self, frozen: bool) -> None:
        ask("_list_freeze", self._state, frozen)
        self._frozen = frozen
        self._note_capacity()

    def __reduce__(self) -> tuple[Callable[[], "NeighborList"], tuple[()], dict[str, bool]]:
        """A copy starts with the same capacity, and shares nothing."""
        new = functools.partial(
            type(self),
            self._cutoff,
            capacity=self.capacity,
            skin=self._skin,
            type_cutoffs=self._type_cutoffs,
            exclusions=self._exclusions,
            exclusion_shifts=self._exclusion_shifts,
            **self._options,
        )
        return new, (), {"frozen": self._frozen}

    def __setstate__(self, state: dict[str, bool]) -> None:
        if state["frozen"]:
            self.freeze()
