"""`protoadapt adapt --finetune`: CPR with the backbone trained too, resumable as in the pipeline."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.torch import save

from protoadapt.evaluation.fits import fit_key, problem_hash
from protoadapt.features.own import Embedded, Embedder
from protoadapt.features.pixels import decode_once
from protoadapt.finetuning import Setup
from protoadapt.finetuning.job import Job, checkpoint_of, discard, repeatable
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr import CPR
from protoadapt.storage import atomic_path


class Tuned(NamedTuple):
    """Both sides with the trained backbone's features, and that backbone."""

    source: Embedded
    target: Embedded
    origin: dict[str, Any]
    weights: Path
    checkpoint: Path

    def clean_up(self) -> None:
        self.weights.unlink(missing_ok=True)
        discard(self.checkpoint)


def finetune(
    estimator: CPR,
    source: Embedded,
    target: Embedded,
    embedder: Embedder,
    flip: bool,
    options: dict[str, Any],
) -> Tuned:
    """Fits `estimator`."""
    files = [side.files[row] for side in (source, target) for row in side.rows]
    pixels = decode_once(files, embedder.recipe.uncropped_size)
    setup = Setup(embedder.recipe, pixels, flip, device=embedder.workers.device, **options)
    frozen = Problem(source.table.features, source.table.labels, target.table.features)
    checkpoint = checkpoint_of(fit_key("cpr", estimator, problem_hash(frozen), setup.identity()))
    source_rows, target_rows = np.split(np.arange(len(files)), [len(source.rows)])
    tuning, target_features = Job(estimator, frozen, source_rows, target_rows, setup, checkpoint).run()
    with repeatable():
        source_features = tuning.features_of(tuning.images.source)
    state = {name: tensor.cpu().contiguous() for name, tensor in tuning.backbone.network.state_dict().items()}
    with atomic_path(weights := checkpoint.with_suffix(".weights")) as partial:
        partial.write_bytes(save(state))
    return Tuned(
        replace(source, table=replace(source.table, features=source_features)),
        replace(target, table=replace(target.table, features=target_features)),
        embedder.origin | {"weights": tuning.backbone.weights_hash()},
        weights,
        checkpoint,
    )
