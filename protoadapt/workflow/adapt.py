"""`protoadapt adapt`: from sources and a target to predictions, a report and a model."""

import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.own import OwnData, Sides, read_sides
from protoadapt.errors import InputError
from protoadapt.features.own import Embedded
from protoadapt.methods import METHODS
from protoadapt.methods.base import Adapter, Problem
from protoadapt.methods.cpr import CPR
from protoadapt.notes import collected_notes, counted
from protoadapt.progress import announce, elapsed_time
from protoadapt.workflow import MODEL_FOLDER, PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE
from protoadapt.workflow.labelling import Labelled
from protoadapt.workflow.model import Model, save_model
from protoadapt.workflow.options import FeatureOptions, MethodOptions
from protoadapt.workflow.outputs import check_output_folder, output_folder
from protoadapt.workflow.report import write_report
from protoadapt.workflow.summary import Summary, summarise

# One thread gives the same bits as the pipeline, on any number of cores. Beyond this, speed matters more.
MAX_VALUES_FOR_ONE_THREAD = 1 << 26


def adapt(
    data: OwnData, out: Path, method: MethodOptions, features: FeatureOptions, overwrite: bool = False
) -> Summary:
    """Whatever can be refused is refused before the features are extracted."""
    inputs = [*data.sources, data.target, *filter(None, [features.weights])]
    check_output_folder(out, overwrite, inputs)
    estimator = method.estimator()
    with collected_notes() as notes:
        sides = read_sides(data)
        if method.finetune and any(
            isinstance(each.content, FeatureSet) for each in [*sides.sources, sides.target]
        ):
            raise InputError("--finetune needs images, not feature files")
        estimator.check_size(sum(len(each.paths) for each in sides.sources), len(sides.target.paths))
        embedder = features.embedder([*sides.sources, sides.target])
        announce(_describe(sides))
        view_pairs = features.view_pairs if METHODS[method.name].uses_views and not method.finetune else 0
        source = embedder.embed(sides.sources).in_content_order()
        target = embedder.embed([sides.target], view_pairs, features.flip).in_content_order()
        features.require_readable(source, target)
    classes = {label: sides.classes[label] for label in np.unique(source.table.labels).tolist()}
    if len(classes) < 2:
        raise InputError(f"only one source class, {next(iter(classes))!r}, has images that can be read")
    origin, weights, tuned = embedder.origin, features.weights, None
    if method.finetune and isinstance(estimator, CPR):
        from protoadapt.workflow.finetune import finetune  # loads PyTorch's training code

        tuned = finetune(estimator, source, target, embedder, features.flip, method.tuning_options())
        source, target, origin, weights, _ = tuned
    else:
        with elapsed_time(f"adapting with {method.name}"):
            _fit(estimator, source, target)
    groups = getattr(estimator, "unknown_groups_", None)
    labelled = Labelled(target, estimator.transduction_, estimator.confidence_, groups)
    model = Model(method.name, estimator, classes, origin, weights)
    summary = summarise(data, model, source, labelled, notes)
    with output_folder(out, overwrite, inputs) as folder:
        labelled.write(folder / PREDICTIONS_FILE)
        save_model(folder / MODEL_FOLDER, model)
        summary.write(folder / SUMMARY_FILE)
        with elapsed_time("drawing the report"):
            write_report(folder / REPORT_FILE, summary, source, labelled)
    if tuned:
        tuned.clean_up()
    return summary


def _fit(estimator: Adapter, source: Embedded, target: Embedded) -> None:
    problem = Problem(source.table.features, source.table.labels, target.table.features, target.table.views)
    is_large = problem.X.size + problem.X_target.size > MAX_VALUES_FOR_ONE_THREAD
    with threadpool_limits(None if is_large else 1), warnings.catch_warnings():
        # One image a class is no regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        estimator.fit_many([(estimator, problem)])


def _describe(sides: Sides) -> str:
    sources, target = sum(len(source.paths) for source in sides.sources), sides.target.labels
    scored = f"{len(target) - target.count(''):,} with a label to score" if any(target) else "unlabelled"
    return (
        f"Source: {counted(sources, 'image')} in {counted(len(sides.classes), 'class')}. "
        f"Target: {counted(len(target), 'image')}, {scored}."
    )
