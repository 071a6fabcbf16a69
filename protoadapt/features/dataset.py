"""The features of a whole data set, as one table."""

from collections.abc import Mapping

import numpy as np

from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.obtain import Domain
from protoadapt.features.recipe import Recipe
from protoadapt.parallel import Workers


def dataset_features(
    domains: Mapping[str, Domain],
    recipe: Recipe,
    workers: Workers = Workers(),
    view_pairs: int = 0,
    flip: bool = True,
) -> FeatureSet:
    """Extract images, or pass published features through."""
    parts = list(domains.values())
    labels = np.concatenate([part.labels for part in parts])
    paths = np.concatenate([part.paths for part in parts])
    names = np.repeat(list(domains), [len(part.paths) for part in parts])
    if published := [part for part in parts if isinstance(part, FeatureSet)]:
        features = np.concatenate([part.features for part in published])
        return FeatureSet(features, labels, paths, names, origin=published[0].origin)
    from protoadapt.features.spread import extractor_for  # loads PyTorch

    extractor = extractor_for(recipe, workers)
    files = [file for part in parts if not isinstance(part, FeatureSet) for file in part.files()]
    extraction = extractor.extract(files, view_pairs, flip)
    extraction.require_all_readable()
    return FeatureSet(extraction.features, labels, paths, names, extraction.views, extractor.origin)
