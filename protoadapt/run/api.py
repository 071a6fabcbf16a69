"""`protoadapt.adapt`, `load` and `extract`, and the run that they give."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from protoadapt.config import Options, checked, choose_method
from protoadapt.data import Samples
from protoadapt.data.inputs import Given, read_inputs
from protoadapt.data.sides import read_sides
from protoadapt.data.tasks import Sides, Task, own_task
from protoadapt.errors import InputError, TrainingError
from protoadapt.finetune import require_images
from protoadapt.fit import plan_fits, run_fits
from protoadapt.messages import announce, collected_notes, counted, elapsed_time, warn
from protoadapt.methods import Method
from protoadapt.run import DEFAULT_METHOD, MODEL_FOLDER, PREDICTIONS_FILE, RESULT_FILES, SUMMARY_FILE
from protoadapt.run.embed import embed
from protoadapt.run.model import Model, load_model
from protoadapt.run.outputs import output_folder
from protoadapt.run.prediction_table import as_csv, from_csv, prediction_table
from protoadapt.run.summary import Summary, summarise


class Run:
    """The labels of a target, and the model that gave them. `adapt` and `load` make one."""

    def __init__(self, model: Model, files: dict[str, Callable], inputs: Iterable[Path] = ()) -> None:
        """`files` give the bytes of each result file on demand. `inputs` are never written over."""
        self.model, self._files, self._inputs = model, files, [path.absolute() for path in inputs]

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for every target image, in the target's order: `path`, `label`, `confidence` and more."""
        return self._parsed(PREDICTIONS_FILE, from_csv)

    @cached_property
    def summary(self) -> Summary:
        """Counts, `scores` if the target has labels, `absent_classes`, `notes` and `warnings`."""
        return self._parsed(SUMMARY_FILE, Summary.from_json)

    def predict(self, images: Given, **options: Any) -> pd.DataFrame:
        """Label later images of the target's domain, each on its own. `options` are those of `adapt`."""
        return _aligned(self.model.predict(images, checked(Options, options)), images)

    def save(self, folder: str | os.PathLike, overwrite: bool = False) -> None:
        """Write the predictions, the report, the summary and the model, together or not at all."""
        self.summary  # noqa: B018 - a model alone is no run
        with output_folder(Path(folder).expanduser(), overwrite, self._inputs) as fresh:
            self.model.save(fresh / MODEL_FOLDER)
            for name, content in self._files.items():
                (fresh / name).write_bytes(content())

    def __repr__(self) -> str:
        return f"<protoadapt.Run of {self.model.method}, with {counted(len(self.model.classes), 'class')}>"

    def _parsed(self, name: str, parse: Callable[[bytes], Any]) -> Any:
        if name not in self._files:
            raise InputError(f"this run was loaded from a folder with no {name}, so it can only predict")
        try:
            return parse(self._files[name]())
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"the run's {name} is damaged: {error}") from error


def adapt(
    source: Given,
    target: Given,
    *,
    method: str | None = None,
    backbone: str | None = None,
    allow_unknown: bool | None = None,
    seed: int = 0,
    finetune: bool = False,
    params: Mapping[str, Any] = {},
    **options: Any,
) -> Run:
    """Label `target`, given the labelled `source`. Nothing is written but the cache.

    Args:
        source, target: a folder, a list file, a feature file, a DataFrame with `path` and perhaps `label`,
            a path or a PIL image; or a list of these. The target's labels are only ever scored.
        method: `consensus` by default, or `cpr` with `finetune`.
        backbone: `dinov2-small` by default, `resnet50` with `finetune`, or that of the feature files.
        allow_unknown: False if every target image is of a source class.
        finetune: train the backbone too. It wants a GPU.
        params: the method's own, which may also be given as keywords: `method="mncp", k=3`.
        options: `weights`, `image_size`, `crop`, `precision`, `device`, `view_pairs`, `flip`, `root`,
            `score` and `skip_unreadable`, as on the command line.
    """
    # A near miss stays among the options, whose error names the right one.
    theirs = [name for name in options if not get_close_matches(name, Options.model_fields, cutoff=0.9)]
    params = {**params, **{name: options.pop(name) for name in theirs}}
    chosen = checked(Options, options | {"backbone": backbone or ("resnet50" if finetune else None)})
    name = method or ("cpr" if finetune else DEFAULT_METHOD)
    how = choose_method(name, params, chosen, finetune, allow_unknown, seed)
    with collected_notes() as notes:
        sources, targets, classes = read_sides(source, target, chosen.root, chosen.score)
        if finetune:
            require_images(*sources, *targets)
        source_rows, target_rows = (sum(map(len, side)) for side in (sources, targets))
        how.estimator.check_size(source_rows, target_rows)
        scored = sum(np.count_nonzero(part.labels) for part in targets)
        announce(
            f"Source: {counted(source_rows, 'image')} in {counted(len(classes), 'class')}. "
            f"Target: {counted(target_rows, 'image')}, "
            + (f"{scored:,} with a label to score." if scored else "unlabelled.")
        )
        task = own_task(*embed([sources, targets], chosen, chosen.view_pairs * how.uses_views))
    if len(present := task.source_classes.tolist()) < 2:
        raise InputError(f"only one source class, {present[0]!r}, has images that can be read")
    model, seen = _fitted(how, task, {label: classes[label] for label in present}, chosen)
    fitted, rows = model.estimator, task.target_rows
    groups = getattr(fitted, "unknown_groups_", None)
    table = prediction_table(task.target, rows, fitted.transduction_, fitted.confidence_, groups)
    names, start = [[part.name for part in side] for side in (sources, targets)], Path.cwd()
    summary = summarise(names, model, *seen, table, notes)
    for warning in summary.warnings:
        warn(warning)

    @cache  # it takes seconds, and is drawn only for a run that is saved
    def report() -> bytes:
        from protoadapt.run.report import render_report

        with elapsed_time("drawing the report"):
            return render_report(summary, *seen, table.iloc[rows], start)

    files: dict = dict(zip(RESULT_FILES, (partial(as_csv, table), report, summary.as_json), strict=True))
    run = Run(model, files, [*map(Path, names[0] + names[1]), *filter(None, [chosen.weights])])
    run.predictions, run.summary = _aligned(table, target), summary
    return run


def load(folder: str | os.PathLike) -> Run:
    """The run that `Run.save` or `protoadapt adapt` wrote. Its `model` folder alone is enough to predict."""
    path = Path(folder).expanduser()
    model = load_model(path)
    found = {name: (path / name).read_bytes() for name in RESULT_FILES if (path / name).is_file()}
    return Run(model, {name: content.__bytes__ for name, content in found.items()})


def extract(images: Given, *, backbone: str | None = None, **options: Any) -> np.ndarray:
    """The (n, d) features of `images`, in their order. With `skip_unreadable`, such an image's row is NaN."""
    return extracted(images, checked(Options, {"backbone": backbone, "view_pairs": 0} | options)).features


def extracted(images: Given, options: Options) -> Samples:
    parts = read_inputs(images, options.root)
    if tables := [part.name for part in parts if part.has_features]:
        raise InputError(f"{tables[0]} holds features already; give it to adapt or predict as it is")
    return embed([parts], options, options.view_pairs)[0]


def _fitted(how: Method, task: Task, classes: dict, options: Options) -> tuple[Model, Sides]:
    """The model, and the source and the target as it sees them."""
    (fit,) = plan_fits([how], [task], "model" if how.tuning or options.keep_fit else "nothing")
    with nullcontext() if how.tuning else elapsed_time(f"adapting with {how.name}"):
        (outcome,) = run_fits([fit], options.pool(), how.name)
    if "failure" in outcome:
        raise TrainingError(outcome["failure"].item())
    seen, origin, weights = task.sides(), task.target.origin, options.weights and options.weights.absolute()
    if how.tuning:
        seen = replace(seen[0], features=outcome["source"]), replace(seen[1], features=outcome["target"])
        origin, weights = origin | {"weights": outcome["weights_hash"].item()}, fit.weights
    return Model(how.name, clone(how.estimator).restore(outcome), classes, origin, weights), seen


def _aligned(table: pd.DataFrame, given: Given) -> pd.DataFrame:
    """With the index of a DataFrame that was given, so that a column can be assigned back to it."""
    if isinstance(given, (pd.DataFrame, pd.Series)) and len(given) == len(table):
        return table.set_axis(given.index)
    return table.copy()
