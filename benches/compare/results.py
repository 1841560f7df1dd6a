"""What a run found. Times are microseconds per call."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Row:
    kind: str
    workload: str
    threads: int | None = None
    # By column title. What was not measured is absent.
    figures: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failed: bool = False

    @property
    def label(self) -> str:
        return self.workload.rpartition(":")[2]

    def first(self, *titles: str) -> float | None:
        """The first of these figures that was measured."""
        return next((self.figures[title] for title in titles if title in self.figures), None)


@dataclass
class Results:
    hardware: str
    on_gpu: bool
    versions: dict[str, str]
    rows: list[Row] = field(default_factory=list)

    def of_kind(self, kind: str) -> list[Row]:
        return [row for row in self.rows if row.kind == kind and row.figures]

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(file: Path) -> "Results":
        saved = json.loads(file.read_text())
        return Results(**saved | {"rows": [Row(**row) for row in saved["rows"]]})
