"""`protoadapt extract`: images to a feature file."""

from collections.abc import Sequence
from pathlib import Path

from protoadapt.datasets.feature_files import FEATURE_SUFFIXES, FeatureSet, write_features
from protoadapt.datasets.inputs import read_input
from protoadapt.errors import InputError
from protoadapt.workflow.options import FeatureOptions
from protoadapt.workflow.outputs import check_output_file


def extract(
    images: Sequence[Path],
    out: Path,
    options: FeatureOptions,
    root: Path | None = None,
    overwrite: bool = False,
) -> FeatureSet:
    check_output_file(out, ".npz", overwrite, images)
    for path in images:
        if path.suffix.lower() in FEATURE_SUFFIXES and path.is_file():
            raise InputError(f"{path} holds features already; give it to adapt or predict as it is")
    inputs = [read_input(path, root) for path in images]
    embedded = options.embedder(inputs).embed(inputs, options.view_pairs, options.flip)
    options.require_readable(embedded)
    write_features(out, embedded.table)
    return embedded.table
