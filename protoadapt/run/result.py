"""A run: the labels of a target, the model that gave them, and the answers that it has had."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.config import Options, checked
from protoadapt.data.answers import (
    BY_GROUP,
    Answer,
    AnswerSheet,
    Entry,
    GivenAnswers,
    labels_by_row,
    read_answers,
    with_answers,
)
from protoadapt.data.class_names import label_text
from protoadapt.data.inputs import Given
from protoadapt.errors import InputError
from protoadapt.messages import counted, elapsed_time, note
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.base import Adapter
from protoadapt.run import (
    ANSWERS_FILE,
    FIT_FILE,
    MODEL_FOLDER,
    PREDICTIONS_FILE,
    REPORT_FILE,
    SCENE_FILE,
    SUMMARY_FILE,
)
from protoadapt.run.model import Model, fit_as_bytes
from protoadapt.run.outputs import output_folder
from protoadapt.run.prediction_table import answers_table, as_csv, run_table
from protoadapt.run.scene import Scene
from protoadapt.run.summary import Summary, summarise
from protoadapt.run.trust import estimate_accuracy, next_draws, with_ways


class Run:
    """The labels of a target, and the model that gave them. `adapt` and `load` make one, and none changes."""

    def __init__(
        self,
        model: Model,
        scene: Scene,
        sheet: AnswerSheet,
        inputs: Iterable[Path] = (),
        index: pd.Index | None = None,
    ) -> None:
        """`inputs` are never written over. `index` is that of a target that was given as a DataFrame."""
        self.model, self.scene, self.sheet = model, scene, sheet
        self._inputs, self._index = [path.absolute() for path in inputs], index

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for every target image, in the target's order: `path`, `label`, `confidence` and more."""
        return self.table.copy() if self._index is None else self.table.set_axis(self._index)

    @cached_property
    def summary(self) -> Summary:
        """Counts, `groups`, `warnings`, `accuracy` from random answers, and `scores` from true labels."""
        scene, sheet = self.scene, self.sheet
        accuracy = estimate_accuracy(self.fitted, scene.seen_paths, scene.draws, sheet) if sheet else None
        return summarise(scene.premises, self.model, self.table, accuracy)

    @property
    def answers(self) -> pd.DataFrame:
        """`path`; `label`, which is empty if it was skipped; and how it was `answered`."""
        return answers_table(self.sheet)

    def questions(self, count: int = 10, random: bool = False) -> list[str]:
        """The paths of the images that are most worth answering next; fewer if fewer are left.

        The answers to `random` ones teach less, but give `summary.accuracy`.
        """
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"the number of questions must be a whole number, not {count!r}")
        paths = self.scene.seen_paths
        if random:
            return next_draws(self.scene.draws, self.sheet, count)
        skipped = [row for row, path in enumerate(paths) if path in self.sheet and not self.sheet[path].label]
        return list(dict.fromkeys(paths[row] for row in self.fitted.questions(count, skipped)))

    def answer(self, answers: GivenAnswers | None = None, *, groups: Mapping[int, str] = {}) -> Run:
        """A new run, which has these answers beside the earlier ones.

        Args:
            answers: for each path a source class, a new class's name, "unknown", or None to skip that
                image. Or a table or file of them, or edited predictions, whose changed rows are the answers.
            groups: a label for all the images of each of these groups of unknowns.
        """
        entries = read_answers({} if answers is None else answers)
        sheet = self.sheet
        for group, label in groups.items():
            sheet = self.sheet_with_group(sheet, self.members(group), label_text(label))
        return self.having(self.sheet_with(sheet, entries))

    def predict(self, images: Given, **options: Any) -> pd.DataFrame:
        """Label later images of the target's domain, each on its own. `options` are those of `adapt`.

        A loaded run whose backbone was a module of your own needs it again: `backbone=module`.
        """
        unscored = set()
        if self.sheet:
            places = replace(self.scene.target, name=self.scene.premises.target).places()
            unscored = {places[row] for row in labels_by_row(self.sheet, self.scene.paths)}
        table = self.model.predict(images, checked(Options, options), unscored)
        return table if (index := index_of(images, len(table))) is None else table.set_axis(index)

    def save(self, folder: str | os.PathLike, overwrite: bool = False) -> None:
        """Write the predictions, the report, the summary, the model and the answers: all, or none."""
        self.summary  # noqa: B018 - a model alone is no run
        with output_folder(Path(folder).expanduser(), overwrite, self._inputs) as fresh:
            self.write_into(fresh)

    def export(
        self, out: str | os.PathLike, to: str = "folders", min_confidence: float = 0, overwrite: bool = False
    ) -> pd.DataFrame:
        """Copy the target's images with their labels, all or none. Returns a row for each file.

        Args:
            to: `folders` or `huggingface`, which leave out what is unknown; or `label-studio`.
            min_confidence: an image below it is left out, or for Label Studio has no label.
            overwrite: replace an earlier export, unless files in it were added or changed.
        """
        from protoadapt.run.export import export_run

        return export_run(self.table, self.scene, Path(out).expanduser(), to, min_confidence, overwrite)

    def __repr__(self) -> str:
        return f"<protoadapt.Run of {self.model.method}, with {counted(len(self.model.classes), 'class')}>"

    @cached_property
    def fitted(self) -> Adapter:
        """The model's estimator, with all that it knows of the target."""
        return self.model.estimator

    @cached_property
    def table(self) -> pd.DataFrame:
        """The predictions, whatever is done to the user's copy."""
        return run_table(self.scene.target, self.scene.rows, self.fitted, self.scene.nouns, self.sheet)

    def members(self, group: int) -> list[str]:
        """The paths in a group of unknowns, the most typical first."""
        groups = getattr(self.fitted, "unknown_groups_", np.empty(0, int))
        if not isinstance(group, Integral) or group < 1 or not (groups == group - 1).any():
            raise InputError(
                f"there is no group {group!r}: the run has {counted(len(self.summary.groups), 'group')}"
            )
        rows = np.flatnonzero(groups == group - 1)
        order = np.argsort(-self.table_typicality()[self.scene.rows[rows]], kind="stable")
        return [self.scene.seen_paths[row] for row in rows[order]]

    def table_typicality(self) -> np.ndarray:
        """For each row of the predictions that is unknown, higher if it is more typical of its group."""
        found = np.zeros(len(self.scene.target))
        found[self.scene.rows] = getattr(self.fitted, "group_typicality_", self.fitted.confidence_)
        return found

    def sheet_with(self, sheet: AnswerSheet, entries: Iterable[Entry]) -> AnswerSheet:
        return with_ways(
            self.scene.draws, with_answers(sheet, entries, self.scene.target, self.scene.classes)
        )

    def sheet_with_group(self, sheet: AnswerSheet, paths: list[str], label: str) -> AnswerSheet:
        """An image that has its own answer keeps it, though a new class's name takes the place of unknown."""
        found = self.sheet_with(sheet, (Entry("a group", path, Answer(label, BY_GROUP)) for path in paths))
        for path in sheet.keys() & set(paths):
            if (own := sheet[path]).label and own.way != BY_GROUP:
                is_named = own.label == UNKNOWN_NAME and found[path].label not in ("", *self.scene.classes)
                found[path] = own._replace(label=found[path].label) if is_named else own
        return found

    def having(self, sheet: AnswerSheet) -> Run:
        """The run with just these answers."""
        given = labels_by_row(sheet, self.scene.seen_paths)
        if given and not self.fitted.learns_from_answers and not self.sheet:
            note(
                f"an answer changes only its own image, as {self.model.method} does not learn; consensus does"
            )
        estimator = self.fitted.answer(given)
        classes = {name: name for name in estimator.classes_.tolist()} | self.scene.classes
        model = replace(self.model, estimator=estimator, classes=classes)
        return Run(model, self.scene, sheet, self._inputs, self._index)

    def write_into(self, empty_folder: Path) -> None:
        self.model.save(empty_folder / MODEL_FOLDER)
        for name, content in self.files().items():
            (empty_folder / name).parent.mkdir(exist_ok=True)
            (empty_folder / name).write_bytes(content())

    def files(self) -> dict[str, Callable[[], bytes]]:
        """What gives the bytes of each file beside the model's."""
        files: dict[str, Callable[[], bytes]] = {
            PREDICTIONS_FILE: partial(as_csv, self.table),
            REPORT_FILE: lambda: self._report,
            SUMMARY_FILE: self.summary.as_json,
            SCENE_FILE: self.scene.as_json,
            FIT_FILE: partial(fit_as_bytes, self.fitted),
        }
        return files | ({ANSWERS_FILE: partial(as_csv, self.answers)} if self.sheet else {})

    @cached_property
    def _report(self) -> bytes:
        from protoadapt.run.report import render_report

        with elapsed_time("drawing the report"):
            return render_report(
                self.summary, self.scene, self.table.assign(typicality=self.table_typicality())
            )


def index_of(given: Given, rows: int) -> pd.Index | None:
    """That of a DataFrame that was given, so that a column of the predictions can be assigned back to it."""
    return given.index if isinstance(given, pd.DataFrame | pd.Series) and len(given) == rows else None
