"""What a run found, in numbers and in plain warnings."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.data import Samples
from protoadapt.data.folders import natural_key
from protoadapt.messages import counted
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.prototypes import best, class_prototypes, cosines
from protoadapt.run import SUMMARY_FILE
from protoadapt.run.model import Model
from protoadapt.run.prediction_table import table_scores
from protoadapt.storage import require_readable_version

FORMAT_VERSION = 1

# Rules of thumb for a degenerate result, set to fire only on gross faults.
MOST_UNKNOWN = 0.8
MOST_IN_ONE_CLASS = 0.9
FEWEST_IMAGES = 20
FEWEST_A_CLASS = 4  # target images for each class that was found
FEWEST_A_CLASS_MEAN = 5
LEAST_CLOSENESS = 0.65  # the closer target images' cosine to a class mean, over a typical source image's
# As shares of the way from chance to a perfect score.
LEAST_SOURCE_FIT = 0.25
LEAST_AGREEMENT = 0.5
LEAST_ACCURACY = 0.15
SAMPLE_ROWS = 4000


@dataclass(frozen=True)
class Summary:
    sources: list[str]
    target: str
    method: str
    params: dict[str, Any]
    origin: dict[str, Any]
    source_counts: dict[str, int]  # images by class
    target_counts: dict[str, int]  # as labelled by the method
    can_reject: bool
    unknown: int
    unreadable: int
    absent_classes: list[str]  # source classes that the method finds missing from the target
    scored: int  # target images that came with a label
    scores: dict[str, float]  # in percent, over those
    warnings: list[str]  # why the result looks degenerate, if it does
    notes: list[str]  # what was assumed or left out while the inputs were read

    @property
    def labelled(self) -> int:
        return sum(self.target_counts.values()) + self.unknown

    @property
    def unknown_share(self) -> float:
        return 100 * self.unknown / self.labelled

    def as_json(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self)).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Summary":
        fields = dict(json.loads(content))
        require_readable_version(SUMMARY_FILE, fields.pop("format_version", None), FORMAT_VERSION)
        fields.pop("checksums", None)  # of the folder's other files
        return cls(**fields)


def summarise(
    names: list[list[str]],
    model: Model,
    source: Samples,
    target: Samples,
    table: pd.DataFrame,
    notes: list[str],
) -> Summary:
    """`names` are those of each side's inputs. `source` and `target` hold the rows that the model saw."""
    classes, labels = sorted(model.classes, key=natural_key), model.estimator.transduction_
    in_source, in_target = Counter(source.labels.tolist()), Counter(labels.tolist())
    params = model.estimator.get_params()
    can_reject = model.estimator.rejects and params.get("allow_unknown", True)
    seem_absent = set(getattr(model.estimator, "absent_classes_", ()))
    scores = table_scores(table, classes)
    return Summary(
        sources=names[0],
        target=" + ".join(names[1]),
        method=model.method,
        params=params,
        origin=model.origin,
        source_counts={name: in_source[name] for name in classes},
        target_counts={name: in_target[name] for name in classes},
        can_reject=can_reject,
        unknown=in_target[UNKNOWN_NAME],
        unreadable=len(table) - len(target),
        absent_classes=[name for name in classes if not in_target[name] or name in seem_absent],
        scored=int(np.count_nonzero(target.labels != "")),
        scores={name: round(value, 2) for name, value in scores.items()},
        warnings=diagnose(source, target.features, labels, scores, can_reject),
        notes=notes,
    )


def diagnose(
    source: Samples, target: np.ndarray, labels: np.ndarray, scores: dict[str, float], can_reject: bool
) -> list[str]:
    """A sentence for each sign of trouble."""
    classes, codes = np.unique(source.labels, return_inverse=True)
    return [
        *_from_counts(labels, len(classes)),
        *_from_features(source.features, classes, codes, target, labels),
        *_from_scores(scores, len(classes), can_reject),
    ]


def _from_counts(labels: np.ndarray, class_count: int) -> Iterator[str]:
    counts = Counter(labels.tolist())
    unknown = counts.pop(UNKNOWN_NAME, 0)
    if len(labels) < max(FEWEST_IMAGES, FEWEST_A_CLASS * len(counts)):
        yield (
            f"The target has only {counted(len(labels), 'image')}: too few to adapt to, or to judge what is "
            "unknown. --method ncp labels each image on its own."
        )
        return
    if unknown > MOST_UNKNOWN * len(labels):
        yield (
            f"{unknown / len(labels):.0%} of the target is labelled unknown. Either it shows other things "
            "than the source, or the domains are too far apart for this backbone."
        )
    for name, count in counts.most_common(1):
        if count > MOST_IN_ONE_CLASS * counts.total() and count >= FEWEST_IMAGES / 2:
            yield (
                f"{count / counts.total():.0%} of the images that got a class got {name!r}, of {class_count} "
                "classes. Unless the target is like that, the method has collapsed."
            )


def _from_features(
    source: np.ndarray, classes: np.ndarray, codes: np.ndarray, target: np.ndarray, labels: np.ndarray
) -> Iterator[str]:
    """Holds the result against the simplest classifier, the nearest source class mean."""
    if len(target) > 1 and not np.ptp(target, axis=0).any():
        yield "All target images have the same features: they are copies of one image, or blank."
    means = class_prototypes(source, codes, len(classes))
    source_nearest, source_cosines = best(cosines(_sample(source), means))
    fit = np.mean(source_nearest == _sample(codes))
    if _above_chance(fit, len(classes)) < LEAST_SOURCE_FIT:
        yield (
            f"The features hardly tell the source's own classes apart: {fit:.0%} of its images are nearest "
            "to their class's mean. Check the source's labels, or try another backbone."
        )
    if len(target) < FEWEST_IMAGES:
        return
    nearest, target_cosines = best(cosines(_sample(target), means))
    means_are_steady = len(source) >= FEWEST_A_CLASS_MEAN * len(classes)  # a lone image is its own mean
    if means_are_steady and np.quantile(target_cosines, 0.9) < LEAST_CLOSENESS * np.median(source_cosines):
        yield (
            "Hardly any target image is close to a source class. If the target shows other things than "
            "the source, the labels are made up; look at each class's surest images."
        )
    yield from _from_agreement(classes[nearest], _sample(labels), len(classes))


def _from_agreement(nearest: np.ndarray, labels: np.ndarray, class_count: int) -> Iterator[str]:
    known = labels != UNKNOWN_NAME
    ((name, count),) = Counter(nearest.tolist()).most_common(1)
    if count > MOST_IN_ONE_CLASS * len(labels) and np.sum(labels == name) < count / 2:
        yield (
            f"Nearly all the target is nearest to {name!r}, yet most of it got other labels. Adaptation "
            "goes astray on a target of one class; if that is what it is, use --method ncp."
        )
    elif known.sum() >= FEWEST_IMAGES:
        agreement = np.mean(nearest[known] == labels[known])
        if _above_chance(agreement, class_count) < LEAST_AGREEMENT:
            yield (
                f"Only {agreement:.0%} of the labels agree with the nearest source class mean, so whole "
                "groups of images may have the wrong class. Compare with --method ncp."
            )


def _from_scores(scores: dict[str, float], class_count: int, can_reject: bool) -> Iterator[str]:
    if "known" in scores and _above_chance(scores["known"] / 100, class_count) < LEAST_ACCURACY:
        yield f"Accuracy on the source's classes is {scores['known']:.0f}%, which is near chance or below it."
    if "unknown" in scores and not can_reject:
        yield "The target has classes that the source lacks, but this run could not answer 'unknown'."


def _above_chance(share: float | np.floating, class_count: int) -> float:
    return float((share * class_count - 1) / (class_count - 1))


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // SAMPLE_ROWS + 1]
