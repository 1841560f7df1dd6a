"""What every format's result shares: an operator's tensors, behind their status."""

from typing import Any, TypeVar

from torch import Tensor

from ._arguments import LARGEST_CUTOFF
from ._calls import ask
from ._status import NeighborStatus
from ._tracing import is_recording, is_unobserved

R = TypeVar("R", bound="Results")

# A place in the status tensor.
COUNT_WORD = 3


class Results:
    """An operator's results. Each access checks their status, until it is known to be `fine`."""

    __slots__ = (
        "_atoms",
        "_batch",
        "_cutoff",
        "_fine",
        "_layout",
        "_no_groups",
        "_no_reverse",
        "_points",
        "_results",
        "_type_cutoffs",
    )

    def __init__(
        self,
        results: list[Tensor],
        cutoff: float,
        fine: bool,
        no_reverse: str = "",
        layout: list[str] | None = None,
        batch: Tensor | None = None,
        no_groups: str = "one that was pickled without its batch",
        type_cutoffs: Tensor | None = None,
        atoms: int | None = None,
        points: int | None = None,
    ) -> None:
        self._results = results
        # As the search saw it: a tensor would be compared in its own type, and may change.
        cutoff = cutoff if type(cutoff) is float else float(cutoff)
        self._cutoff = cutoff if cutoff < LARGEST_CUTOFF else LARGEST_CUTOFF
        self._fine = fine
        self._no_reverse = no_reverse
        self._batch = batch
        self._no_groups = no_groups
        self._type_cutoffs = type_cutoffs
        # How many there are for `i` to index, and for `j` if it indexes another set.
        self._atoms = atoms
        self._points = points
        self._layout = layout or self._layout_of_version_1(results)

    @staticmethod
    def _layout_of_version_1(results: list[Tensor]) -> list[str]:
        """The first release pickled no names with its results."""
        raise NotImplementedError

    def _unchecked(self, name: str) -> Tensor:
        return self._results[self._layout.index(name)]

    def _get(self, name: str) -> Tensor:
        if not self._fine:
            status = self._unchecked("status")
            # A fake tensor is a subclass, also outside its mode.
            if is_recording() or type(status) is not Tensor:
                return NeighborStatus(status).checked(self._unchecked(name))
            self._fine = ask("_status_check", status)
        return self._results[self._layout.index(name)]

    def _optional(self, name: str) -> Tensor | None:
        return self._get(name) if name in self._layout else None

    def _count(self) -> Tensor:
        status = self._get("status")
        # The first count of a search on a GPU has been written already.
        may_have_spare = is_unobserved() and type(status) is Tensor and status.is_cuda
        spare: Tensor | None = ask("_status_spare_count", status) if may_have_spare else None
        return status[COUNT_WORD].clone() if spare is None else spare

    def _mask(self) -> Tensor:
        return self._get("distances") != self._cutoff

    def _description(self) -> tuple[Any, ...]:
        """The constructor's optional arguments."""
        return (
            self._no_reverse,
            self._layout,
            self._batch,
            self._no_groups,
            self._type_cutoffs,
            self._atoms,
            self._points,
        )

    def _as_fine(self) -> tuple[Any, ...]:
        """The arguments of a copy that makes no check."""
        return (self._results, self._cutoff, True, *self._description())

    def _unguarded(self, kind: type[R]) -> R:
        return kind(*self._as_fine())

    def __reduce__(self) -> tuple[type["Results"], tuple[object, ...]]:
        self._get("status")
        return type(self), self._as_fine()


class Guarded(Results):
    """Results that have not been deferred, and so still offer their status."""

    __slots__ = ()

    @property
    def status(self) -> NeighborStatus:
        """The status, without checking it."""
        return NeighborStatus(self._unchecked("status"))
