"""What a run found, in numbers and in plain warnings."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.data import Samples
from protoadapt.data.answers import ANSWERED
from protoadapt.data.folders import natural_key
from protoadapt.data.sides import OwnInputs
from protoadapt.features.words import Words
from protoadapt.messages import counted
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.prototypes import best, class_prototypes, cosines, unit
from protoadapt.run import SUMMARY_FILE
from protoadapt.run.model import Model
from protoadapt.run.prediction_table import GROUP_COLUMNS, scored_rows, table_scores
from protoadapt.storage import require_readable_version

FORMAT_VERSION = 2

IN_DOUBT = (0.1, 0.9)  # the probability that the target holds anything new
NOTHING_NEW = "--no-allow-unknown (in Python, allow_unknown=False)"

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
LEAST_TRUST = 0.5  # for the names to vouch for a label that the class means dispute
SAMPLE_ROWS = 4000


@dataclass(frozen=True)
class Summary:
    sources: list[str]  # none with names alone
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
    warnings: list[str]  # why the result looks degenerate or is in doubt, if it does
    notes: list[str]  # what was assumed or left out while the inputs were read
    # Since format 2:
    descriptions: dict[str, str] = field(default_factory=dict)  # the user's, by class
    openness: float | None = None  # the probability that the target holds anything new
    name_trust: float | None = None  # from 0 to 1, if the method was given the class names
    groups: list[dict[str, Any]] = field(default_factory=list)  # of unknowns, the largest first
    answered: int = 0  # images, which no score counts
    named_classes: list[str] = field(default_factory=list)  # by answers; they are in `target_counts` too
    # From random `answers`: the `estimate`, and the `low` and `high` end of its 90% interval, in percent.
    accuracy: dict[str, float] | None = None

    @property
    def looks_degenerate(self) -> bool:
        """A doubt about what is new is no fault."""
        return bool(set(self.warnings) - set(_from_openness(self.openness, self.can_reject, self.unknown)))

    @property
    def labelled(self) -> int:
        return sum(self.target_counts.values()) + self.unknown

    @property
    def unknown_share(self) -> float:
        return 100 * self.unknown / self.labelled

    def as_json(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self)).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Summary:
        fields = dict(json.loads(content))
        require_readable_version(SUMMARY_FILE, fields.pop("format_version", None), FORMAT_VERSION)
        fields.pop("checksums", None)  # of the folder's other files
        return cls(**fields)


@dataclass(frozen=True)
class Premises:
    """The part of a summary that no answer changes."""

    sources: list[str]
    target: str
    source_counts: dict[str, int]
    notes: list[str]
    descriptions: dict[str, str]
    name_trust: float | None
    input_warnings: list[str]
    label_warnings: list[str]  # about the labels before any answer


def premises_of(
    given: OwnInputs, model: Model, source: Samples, target: Samples, notes: list[str], words: Words | None
) -> Premises:
    """`source` and `target` hold the rows that the model saw."""
    classes, trust = sorted(model.classes, key=natural_key), _share(model, "name_trust_")
    in_source = Counter(source.labels.tolist() * bool(given.sources))
    names = words.name_vectors(classes) if words and trust and trust >= LEAST_TRUST else None
    return Premises(
        [part.name for part in given.sources],
        " + ".join(part.name for part in given.targets),
        {name: in_source[name] for name in classes},
        notes,
        given.descriptions if words else {},
        trust if words else None,
        *diagnose(source, target.features, model.estimator.transduction_, not given.sources, names),
    )


def summarise(premises: Premises, model: Model, table: pd.DataFrame, accuracy: dict | None) -> Summary:
    labels, answered = table["label"][table["label"] != ""].to_numpy(str), int((table[ANSWERED] != "").sum())
    in_target, source_classes = Counter(labels.tolist()), sorted(premises.source_counts, key=natural_key)
    named = sorted(in_target.keys() - {*source_classes, UNKNOWN_NAME}, key=natural_key)
    params, unknown = model.estimator.get_params(), in_target[UNKNOWN_NAME]
    can_reject = bool(unknown) or (model.estimator.rejects and params.get("allow_unknown", True))
    absent = set(getattr(model.estimator, "absent_classes_", source_classes)) - in_target.keys()
    scores, openness = table_scores(table, model.classes), _share(model, "openness_")
    warnings = [*_from_counts(labels, len(model.classes)), *premises.input_warnings]
    warnings += premises.label_warnings * (not answered)
    warnings += _from_scores(scores, len(model.classes), can_reject)
    return Summary(
        sources=premises.sources,
        target=premises.target,
        method=model.method,
        params=params,
        origin=model.origin,
        source_counts={name: premises.source_counts[name] for name in source_classes},
        target_counts={name: in_target[name] for name in source_classes + named},
        can_reject=can_reject,
        unknown=unknown,
        unreadable=len(table) - len(labels),
        absent_classes=[name for name in source_classes if name in absent],
        scored=len(scored_rows(table, model.classes)),
        scores={name: round(value, 2) for name, value in scores.items()},
        warnings=[*warnings, *_from_openness(openness, can_reject, unknown)],
        notes=premises.notes,
        descriptions=premises.descriptions,
        openness=openness,
        name_trust=premises.name_trust,
        groups=groups_in(table),
        answered=answered,
        named_classes=named,
        accuracy=accuracy,
    )


def _share(model: Model, attribute: str) -> float | None:
    value = getattr(model.estimator, attribute, None)
    return None if value is None else round(float(value), 4)


def groups_in(table: pd.DataFrame) -> list[dict[str, Any]]:
    if GROUP_COLUMNS[0] not in table:
        return []
    sizes = table.groupby(list(GROUP_COLUMNS)).size().sort_values(ascending=False, kind="stable")
    return sizes.reset_index(name="size").to_dict("records")


def diagnose(
    source: Samples,
    target: np.ndarray,
    labels: np.ndarray,
    source_is_text: bool = False,
    names: np.ndarray | None = None,
) -> tuple[list[str], list[str]]:
    """A sentence for each sign of trouble in the features; and for each in the labels, held against those.

    Both go by the nearest source class mean. `names` are the classes' text vectors, if they can be trusted.
    """
    found = []
    if len(target) > 1 and not np.ptp(target, axis=0).any():
        found.append("All target images have the same features: they are copies of one image, or blank.")
    if source_is_text:  # texts lie far from all images, and one is often the nearest to most
        return found, []
    classes, codes = np.unique(source.labels, return_inverse=True)
    means = class_prototypes(source.features, codes, len(classes))
    found += _from_features(source.features, codes, means, target)
    if len(target) < FEWEST_IMAGES:
        return found, []
    nearest, _ = best(cosines(_sample(target), means))
    if names is not None:
        by_name, _ = best(cosines(_sample(target), unit(names)))
        nearest = np.where(classes[by_name] == _sample(labels), by_name, nearest)
    return found, list(_from_agreement(classes[nearest], _sample(labels), len(classes)))


def _from_openness(openness: float | None, can_reject: bool, unknown: int) -> Iterator[str]:
    if openness is None:
        return
    if can_reject and IN_DOUBT[0] <= openness <= IN_DOUBT[1]:
        where = "the groups of unknowns" if unknown else "the least sure images of each class"
        yield (
            f"It is in doubt whether the target holds anything new: the probability is {openness:.0%}. "
            f"Look at {where} in the report. If nothing there is new, rerun with {NOTHING_NEW}. "
            "If you cannot tell, answer a few questions with protoadapt review."
        )
    elif not can_reject and openness > IN_DOUBT[1]:
        yield (
            f"You said that nothing in the target is new, but the probability that something is comes to "
            f"{openness:.0%}. Look at the least sure images of each class in the report. If some are new, "
            f"rerun without {NOTHING_NEW}."
        )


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
            "than these classes, or this backbone cannot recognise them in it. Look at the unknowns in the "
            "report: name new things with protoadapt review, or else try another backbone."
        )
    for name, count in counts.most_common(1):
        if count > MOST_IN_ONE_CLASS * counts.total() and count >= FEWEST_IMAGES / 2:
            yield (
                f"{count / counts.total():.0%} of the images that got a class got {name!r}, of {class_count} "
                "classes. Unless the target is like that, the method has collapsed."
            )


def _from_features(
    source: np.ndarray, codes: np.ndarray, means: np.ndarray, target: np.ndarray
) -> Iterator[str]:
    source_nearest, source_cosines = best(cosines(_sample(source), means))
    fit = np.mean(source_nearest == _sample(codes))
    if _above_chance(fit, len(means)) < LEAST_SOURCE_FIT:
        yield (
            f"The features hardly tell the source's own classes apart: {fit:.0%} of its images are nearest "
            "to their class's mean. Check the source's labels, or try another backbone."
        )
    if len(target) < FEWEST_IMAGES:
        return
    _, target_cosines = best(cosines(_sample(target), means))
    means_are_steady = len(source) >= FEWEST_A_CLASS_MEAN * len(means)  # a lone image is its own mean
    if means_are_steady and np.quantile(target_cosines, 0.9) < LEAST_CLOSENESS * np.median(source_cosines):
        yield (
            "Hardly any target image is close to a source class. If the target shows other things than "
            "the source, the labels are made up; look at each class's surest images."
        )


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
