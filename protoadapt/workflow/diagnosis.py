"""Telling when a result looks degenerate. The limits are rules of thumb, set to fire only on gross faults."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.methods.base import UNKNOWN_NAME
from protoadapt.methods.prototypes import best, class_prototypes, cosines
from protoadapt.notes import counted
from protoadapt.workflow.labelling import Labelled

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


def diagnose(source: FeatureSet, labelled: Labelled, scores: dict[str, float], can_reject: bool) -> list[str]:
    """A sentence for each sign of trouble."""
    classes, codes = np.unique(source.labels, return_inverse=True)
    return [
        *_from_counts(labelled.labels, len(classes)),
        *_from_features(source.features, classes, codes, labelled),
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
    source: np.ndarray, classes: np.ndarray, codes: np.ndarray, labelled: Labelled
) -> Iterator[str]:
    """Holds the result against the simplest classifier, the nearest source class mean."""
    target = labelled.images.table.features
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
    yield from _from_agreement(classes[nearest], _sample(labelled.labels), len(classes))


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
