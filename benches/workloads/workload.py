"""An input, with the options of the call on it."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor


class Unsupported(Exception):
    """This measurement cannot be made here, which is no failure."""


@dataclass(frozen=True)
class Workload:
    positions: Tensor
    cell: Tensor | None = None
    batch: Tensor | None = None
    centers: Tensor | None = None
    queries: Tensor | None = None
    cutoff: float = 5.0
    dtype: torch.dtype = torch.float32
    index_dtype: torch.dtype = torch.int32
    full: bool = False
    sorted: bool = False
    shifts: bool = False
    max_neighbors: int | None = None
    algorithm: str | None = None
    exact: bool = False
    backward: bool = False
    # Further keywords of the call.
    selection: dict[str, Any] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return self.positions.device

    def placed(self, device: torch.device, dtype: torch.dtype) -> "Workload":
        return replace(
            self,
            positions=self.positions.to(device, dtype),
            cell=None if self.cell is None else self.cell.to(device, dtype),
            batch=None if self.batch is None else self.batch.to(device),
            centers=None if self.centers is None else self.centers.to(device),
            queries=None if self.queries is None else self.queries.to(device, dtype),
            dtype=dtype,
        )
