"""What a run found, in numbers and in plain warnings."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from protoadapt.datasets.folders import natural_key
from protoadapt.datasets.own import OwnData
from protoadapt.errors import InputError
from protoadapt.features.own import Embedded
from protoadapt.methods.base import UNKNOWN_NAME
from protoadapt.storage import read_json, write_json
from protoadapt.versions import require_readable_version
from protoadapt.workflow.diagnosis import diagnose
from protoadapt.workflow.labelling import Labelled
from protoadapt.workflow.model import Model

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Summary:
    """
    Attributes:
        source_counts, target_counts: images by source class; for the target, as labelled by the method.
        absent_classes: source classes that the method finds missing from the target.
        scores: in percent, over the `scored` target images that came with a label.
        warnings: why the result looks degenerate, if it does.
        notes: what was assumed or left out while the inputs were read.
    """

    sources: list[str]
    target: str
    method: str
    params: dict[str, Any]
    origin: dict[str, Any]
    source_counts: dict[str, int]
    target_counts: dict[str, int]
    can_reject: bool
    unknown: int
    unreadable: int
    absent_classes: list[str]
    scored: int
    scores: dict[str, float]
    warnings: list[str]
    notes: list[str]

    @property
    def labelled(self) -> int:
        return sum(self.target_counts.values()) + self.unknown

    @property
    def unknown_share(self) -> float:
        return 100 * self.unknown / self.labelled

    def write(self, file: Path) -> None:
        write_json(file, {"format_version": FORMAT_VERSION} | asdict(self))

    @classmethod
    def read(cls, file: Path) -> "Summary":
        try:
            fields = dict(read_json(file))
            require_readable_version(file, fields.pop("format_version", None), FORMAT_VERSION)
            fields.pop("checksums", None)
            return cls(**fields)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}") from error


def summarise(data: OwnData, model: Model, source: Embedded, labelled: Labelled, notes: list[str]) -> Summary:
    classes = sorted(model.classes, key=natural_key)
    in_source, in_target = Counter(source.table.labels.tolist()), Counter(labelled.labels.tolist())
    params = model.estimator.get_params()
    can_reject = model.estimator.rejects and params.get("allow_unknown", True)
    seem_absent = set(getattr(model.estimator, "absent_classes_", ()))
    scores = labelled.scores(classes)
    return Summary(
        sources=[str(path) for path in data.sources],
        target=str(data.target),
        method=model.method,
        params=params,
        origin=model.origin,
        source_counts={name: in_source[name] for name in classes},
        target_counts={name: in_target[name] for name in classes},
        can_reject=can_reject,
        unknown=in_target[UNKNOWN_NAME],
        unreadable=len(labelled.images.problems),
        absent_classes=[name for name in classes if not in_target[name] or name in seem_absent],
        scored=int(np.count_nonzero(labelled.truth != "")),
        scores={name: round(value, 2) for name, value in scores.items()},
        warnings=diagnose(source.table, labelled, scores, can_reject),
        notes=notes,
    )


def score_titles(scores: dict[str, float]) -> dict[str, float]:
    """The scores under names that say what they are."""
    if "unknown" not in scores:
        titles = {"score": "accuracy", "known": "mean accuracy by class"}
    elif "known" in scores:
        titles = {
            "score": "H-score",
            "known": "accuracy on source classes",
            "unknown": "new classes rejected",
        }
    else:
        titles = {"unknown": "new classes rejected"}
    return {title: scores[name] for name, title in titles.items() if name in scores}
