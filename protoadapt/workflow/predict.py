"""`protoadapt predict`: a saved model on later images of the target domain."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from protoadapt.datasets.folders import ImageSet
from protoadapt.datasets.inputs import Input, read_input
from protoadapt.datasets.own import in_source_names
from protoadapt.errors import InputError
from protoadapt.features.own import Embedder
from protoadapt.methods.prototypes import blocks
from protoadapt.parallel import Workers
from protoadapt.workflow import PREDICTIONS_FILE
from protoadapt.workflow.labelling import Labelled
from protoadapt.workflow.model import Model, load_model
from protoadapt.workflow.options import FeatureOptions
from protoadapt.workflow.outputs import check_output_file


class Predictor:
    """Keeps the backbone loaded between calls."""

    def __init__(self, model: Model, options: FeatureOptions) -> None:
        self.model = model
        self._options = replace(options, weights=options.weights or model.weights)
        self._embedder = Embedder(
            self._options.recipe(model.origin), Workers(device=options.device), quick=True
        )
        self._embedder.require_alike("the model", model.origin, model.estimator.n_features_in_)

    def label(self, inputs: Sequence[Input]) -> Labelled:
        if "backbone" not in self.model.origin and any(isinstance(each.content, ImageSet) for each in inputs):
            raise InputError(
                "the model was made from features that name no backbone, so it can label only such features"
            )
        self._embedder.check(inputs)
        images = self._embedder.embed(inputs)
        self._options.require_readable(images)
        features = images.table.features
        parts = [
            self.model.estimator.predict_with_confidence(features[rows]) for rows in blocks(len(features))
        ]
        labels, confidence = (np.concatenate(each) for each in zip(*parts, strict=True))
        return Labelled(images, labels, confidence)


def predict(
    run: Path,
    images: Sequence[Path],
    out: Path,
    options: FeatureOptions,
    root: Path | None = None,
    overwrite: bool = False,
) -> tuple[Labelled, dict[str, float]]:
    """The labels, and their scores if the images came with labels."""
    check_output_file(
        out, ".csv", overwrite, [*images, *(each / PREDICTIONS_FILE for each in (run, run / ".."))]
    )
    model = load_model(run)
    inputs = [in_source_names(read_input(path, root), model.classes) for path in images]
    labelled = Predictor(model, options).label(inputs)
    labelled.write(out)
    return labelled, labelled.scores(model.classes)
