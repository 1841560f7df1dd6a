"""What a run found. Times are microseconds per call, and `None` is not measured."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Timing:
    """One method of another library."""

    peer: str
    method: str
    pairs: int
    eager: float
    kernels: float | None = None


@dataclass
class Row:
    workload: str
    threads: int | None = None
    atoms: int | None = None
    pairs: int | None = None
    floor: float | None = None
    graph: float | None = None
    eager: float | None = None
    kernels: float | None = None
    launches: int | None = None
    peak_bytes: int | None = None
    scratch_bytes_per_atom: float | None = None
    peers: list[Timing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: bool = False

    @property
    def time(self) -> float | None:
        """The graph's time, or the eager one for a call that has no graph."""
        return self.graph or self.eager

    def peer_eager(self, peer: str) -> float | None:
        return min((each.eager for each in self.peers if each.peer == peer), default=None)

    def peer_kernels(self, peer: str) -> float | None:
        times = (each.kernels for each in self.peers if each.peer == peer)
        return min(filter(None, times), default=None)

    def peer_time(self, peer: str) -> float | None:
        """Its best method's time, which on the GPU forgives it its host overhead."""
        return self.peer_eager(peer) if self.threads else self.peer_kernels(peer)

    def speedup(self, peer: str) -> float | None:
        theirs = self.peer_time(peer)
        return theirs / self.time if theirs and self.time else None


@dataclass
class Results:
    hardware: str
    on_gpu: bool
    versions: dict[str, str]
    peers: list[str]
    replayed_small_fill: float | None = None
    host_costs: dict[str, float] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(file: Path) -> "Results":
        saved = json.loads(file.read_text())
        for row in saved["rows"]:
            row["peers"] = [Timing(**timing) for timing in row["peers"]]
        return Results(**saved | {"rows": [Row(**row) for row in saved["rows"]]})
