"""A run that is read back from its folder."""

import hashlib
import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from protoadapt.data.answers import read_answers
from protoadapt.errors import InputError
from protoadapt.messages import counted, note
from protoadapt.methods.base import Adapter
from protoadapt.run import (
    ANSWERS_FILE,
    FIT_FILE,
    PREDICTIONS_FILE,
    RESULT_FILES,
    SCENE_FILE,
    STATE_FILES,
    SUMMARY_FILE,
)
from protoadapt.run.model import load_model, with_fit
from protoadapt.run.outputs import saved_checksums, settle
from protoadapt.run.prediction_table import from_csv
from protoadapt.run.result import Run
from protoadapt.run.scene import Scene
from protoadapt.run.summary import Summary
from protoadapt.storage import ARRAY_FILE_ERRORS


class SavedRun(Run):
    """Its files are read at once, so that they belong together, and parsed when they are needed."""

    def __init__(self, folder: Path, root: Path | None) -> None:
        self.folder, self._root, self._inputs, self._index = folder, root, [], None
        self.model, self._checksums = load_model(folder), saved_checksums(folder)
        names = (name for name in (*RESULT_FILES, ANSWERS_FILE, *STATE_FILES) if (folder / name).is_file())
        self._contents = {name: (folder / name).read_bytes() for name in names}
        self.sheet = self.sheet_with({}, read_answers(folder / ANSWERS_FILE)) if self._has_answers() else {}

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._parsed(PREDICTIONS_FILE, from_csv)

    @cached_property
    def summary(self) -> Summary:
        return self._parsed(SUMMARY_FILE, Summary.from_json)

    @cached_property
    def scene(self) -> Scene:  # type: ignore[override]
        return self._parsed(SCENE_FILE, partial(Scene.from_json, folder=self.folder, root=self._root))

    @cached_property
    def fitted(self) -> Adapter:
        return self._parsed(FIT_FILE, partial(with_fit, self.model.estimator))

    def files(self) -> dict[str, Callable[[], bytes]]:
        return {name: content.__bytes__ for name, content in self._contents.items()}

    def has_changed(self, name: str) -> bool:
        """Since the run was saved. Without its state, a run can do nothing about that."""
        found = hashlib.sha256(self._contents[name]).hexdigest() if name in self._contents else None
        return SCENE_FILE in self._contents and bool(self._checksums) and found != self._checksums.get(name)

    def _has_answers(self) -> bool:
        return self._contents.keys() >= {ANSWERS_FILE, SCENE_FILE}

    def _parsed(self, name: str, parse: Callable[[bytes], Any]) -> Any:
        if name in STATE_FILES and name not in self._contents:
            raise InputError(
                f"{self.folder} has no {name}, which answers and exports need. Runs from before 0.3.0 "
                "lack it: run adapt again, which finds the features in its cache"
            )
        if name not in self._contents:
            raise InputError(f"this run was loaded from a folder with no {name}, so it can only predict")
        try:
            return parse(self._contents[name])
        except InputError:
            raise
        except (TypeError, *ARRAY_FILE_ERRORS) as error:
            raise InputError(f"the run's {name} is damaged: {error}") from error


def load(folder: str | os.PathLike, root: str | os.PathLike | None = None) -> Run:
    """The run that `Run.save` or `protoadapt adapt` wrote. Its `model` folder alone is enough to predict.

    It has all the answers in its answers.csv. `root` is where the target's paths start, if it has moved.
    """
    return _up_to_date(_opened(folder, root))


def load_with_edits(folder: Path, root: Path | None) -> Run:
    """As `load`, and what the user has changed in its predictions counts as answers too."""
    saved = _opened(folder, root)
    sheet = saved.sheet
    if saved.has_changed(PREDICTIONS_FILE) and (file := folder / PREDICTIONS_FILE).exists():
        edits = read_answers(file, changed_only=True)
        note(f"{file} has {counted(len(edits), 'changed label')}, which count as answers")
        sheet = saved.sheet_with(sheet, edits)
    return _up_to_date(saved) if sheet == saved.sheet else saved.having(sheet)


def _opened(folder: str | os.PathLike, root: str | os.PathLike | None) -> SavedRun:
    settle(path := Path(folder).expanduser())
    return SavedRun(path, Path(root).expanduser() if root else None)


def _up_to_date(saved: SavedRun) -> Run:
    """A review writes each answer down at once, and may have been killed before the rest caught up."""
    return saved.having(saved.sheet) if saved.has_changed(ANSWERS_FILE) else saved
