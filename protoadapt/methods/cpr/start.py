"""Where CPR's points begin, on which the paper is silent."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from protoadapt.methods.cpr.estimator import CPR
from protoadapt.methods.prototypes import class_prototypes, unit
from protoadapt.methods.subclasses import GrowingClass, subclass_centres


def starting_points(
    config: CPR, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(2K, d) from unit features: the prototypes, then the reciprocal points.

    A frozen backbone cannot pull unknown samples towards the reciprocal points, so `data` starts those
    where the unknown samples probably are: at clusters of the half of the target least like any class.
    """
    class_count = codes.max() + 1
    if config.start == "random":
        return config.start_length * unit(
            random.standard_normal((2 * class_count, source.shape[1]), np.float32)
        )
    prototypes = class_prototypes(source, codes, class_count)
    far_first = np.argsort((target @ prototypes.T).max(axis=1), kind="stable")
    far_half = GrowingClass()
    far_half.add(target, far_first[: max(1, len(target) // 2)], random)
    (centres,) = subclass_centres([far_half], class_count, random)
    centres = centres[np.arange(class_count) % len(centres)]
    _, least_alike = linear_sum_assignment(prototypes @ centres.T)  # Eq. 3 wants r_k far from class k
    return config.start_length * np.concatenate([prototypes, centres[least_alike]])
