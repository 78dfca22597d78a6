"""The images that a reader chose, and what it tells the user about each folder."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from superad.imaging.labels.pairing import Labels
from superad.imaging.labels.samples import Sample
from superad.imaging.labels.tree import Place, Tree

_LEFT_OUT = "left out"


@dataclass
class Listing:
    """The images that were chosen, and an account of every folder."""

    samples: list[Sample] = field(default_factory=list)
    counts: Counter[tuple[Path, str]] = field(default_factory=Counter)
    """How many files of each folder are in each role."""
    notes: list[str] = field(default_factory=list)

    @property
    def images(self) -> list[Path]:
        return [sample.image for sample in self.samples]

    @property
    def left_out(self) -> list[str]:
        return [f"{folder} ({n})" for (folder, why), n in self.counts.items() if _LEFT_OUT in why]

    def lines(self, only_used: bool = False) -> list[str]:
        return [
            f"{folder}: {count} {role}"
            for (folder, role), count in self.counts.items()
            if not (only_used and _LEFT_OUT in role)
        ]

    def add(self, sample: Sample, place: Place) -> None:
        self.samples.append(sample)
        self.counts[place.kind or place.folder, "defective" if sample.defect else "good"] += 1

    def leave_out(self, place: Place, why: str) -> None:
        self.counts[place.kind or place.folder, f"{_LEFT_OUT} ({why})"] += 1

    def count_labels(self, tree: Tree, labels: Labels) -> None:
        for mask in (mask for sample in self.samples for mask in sample.masks):
            place = tree.place(mask)
            self.counts[(place.role == "labels" and place.named_by) or mask.parent, "mask(s)"] += 1
        files = {each.file: None for sample in self.samples for each in sample.annotations}
        self.counts.update((file.parent, "label file(s)") for file in files)
        self.notes += tree.notes + labels.notes
