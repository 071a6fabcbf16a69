"""The course of a review: questions in rounds, each answer on disk at once, and the run saved behind them."""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from protoadapt.data.answers import BY_GROUP, Answer, AnswerSheet, Entry, read_answers
from protoadapt.errors import InputError
from protoadapt.run import ANSWERS_FILE
from protoadapt.run.outputs import keep_a_copy, output_folder
from protoadapt.run.prediction_table import answers_table, as_csv
from protoadapt.run.result import Run
from protoadapt.run.saved import SavedRun
from protoadapt.run.trust import random_sample
from protoadapt.storage import atomic_path

ROUND = 10  # questions
RANDOM_PLACES = (2, 5, 8)  # in a round, until there are enough random answers
ENOUGH_RANDOM = 30
MAX_UNDOS = 200


class Question(NamedTuple):
    path: str
    is_random: bool = False


class Round(NamedTuple):
    answers: int
    changed: int  # labels of other images


@dataclass(frozen=True)
class Position:
    """All that an undo puts back."""

    sheet: AnswerSheet
    learnt: AnswerSheet  # the answers that the labels come from
    waiting: list[Question] = field(default_factory=list)
    asked: int = 0  # in this round
    rounds: tuple[Round, ...] = ()
    only_random: bool = False


class Review:
    """One caller at a time. If an action fails, nothing has changed."""

    def __init__(self, run: Run, folder: Path) -> None:
        self.run, self.folder = run, folder
        self.is_closed = False
        self.step = 0  # counts the changes, so that a stale page cannot answer the wrong question
        self._file, self._history = folder / ANSWERS_FILE, deque[Position](maxlen=MAX_UNDOS)
        self._saver = ThreadPoolExecutor(1)
        self._take_in(self._on_disk())
        self.now = self._new_round(run, Position(run.sheet, run.sheet))
        is_saved = isinstance(run, SavedRun)
        if not is_saved:
            self._write(run.sheet)
        self.saving = self._saver.submit(int) if is_saved else self._saver.submit(self._save, run)

    @property
    def can_undo(self) -> bool:
        return bool(self._history or self.now.sheet)

    def answer(self, label: str) -> None:
        """The question at hand. An empty label skips it."""
        if not self.now.waiting:
            raise InputError("there is no question left to answer")
        question, *rest = self.now.waiting
        sheet = self.run.sheet_with(self._sheet(), [Entry("the answer", question.path, Answer(label))])
        position = replace(self.now, sheet=sheet, waiting=rest, asked=self.now.asked + 1)
        self._go(*((self.run, position) if rest else self._learnt(position)))

    def answer_group(self, group: int, label: str, but: set[str]) -> None:
        paths = [path for path in self.run.members(group) if path not in but]
        if not label.strip() or not paths:
            raise InputError("give the group a name or a class, and leave at least one of its images ticked")
        self._go(
            *self._learnt(replace(self.now, sheet=self.run.sheet_with_group(self._sheet(), paths, label)))
        )

    def ask(self, path: str) -> None:
        """About this image next, even if it has an answer."""
        others = [each for each in self.now.waiting if each.path != path]
        self._go(self.run, replace(self.now, sheet=self._sheet(), waiting=[Question(path), *others]), False)

    def learn(self, only_random: bool | None = None) -> None:
        """End the round now."""
        mode = self.now.only_random if only_random is None else only_random
        self._go(*self._learnt(replace(self.now, sheet=self._sheet(), only_random=mode)), False)

    def undo(self) -> None:
        sheet = self._sheet()
        if self._history:
            position = self._history[-1]
            self._go(self._having(position.learnt), position, False)
            self._history.pop()
        elif sheet:  # from before this review; the latest are last
            path, last = next(reversed(sheet.items()))
            gone = (
                set(takewhile(lambda each: sheet[each] == last, reversed(sheet)))
                if last.way == BY_GROUP
                else {path}
            )
            rest = {each: answer for each, answer in sheet.items() if each not in gone}
            run, position = self._learnt(replace(self.now, sheet=rest))
            again = [Question(path)] * (last.way != BY_GROUP)
            waiting = again + [each for each in position.waiting if each.path != path]
            self._go(run, replace(position, waiting=waiting, rounds=self.now.rounds), False)

    def close(self) -> None:
        """Learn from the last answers, and wait until the run is saved."""
        if self._sheet() != self.now.learnt:
            self.learn()
        if self.saving.exception():  # the disk may have room again
            self.saving = self._saver.submit(self._save, self.run)
            self.saving.result()
        self.is_closed = True

    def _learnt(self, position: Position) -> tuple[Run, Position]:
        run, rounds = self._having(position.sheet), position.rounds
        if new := sum(bool(each.label) for _, each in position.sheet.items() - position.learnt.items()):
            changed = (run.table["label"] != self.run.table["label"]) & (run.table["answered"] == "")
            rounds = (*rounds, Round(new, int(changed.sum())))
        return run, self._new_round(run, replace(position, learnt=position.sheet, rounds=rounds))

    def _having(self, sheet: AnswerSheet) -> Run:
        return self.run if sheet == self.run.sheet else self.run.having(sheet)

    def _new_round(self, run: Run, position: Position) -> Position:
        is_enough = len(random_sample(run.scene.draws, run.sheet)) >= ENOUGH_RANDOM
        places = range(ROUND) if position.only_random else () if is_enough else RANDOM_PLACES
        drawn = run.questions(len(places), random=True)
        chosen = [] if len(drawn) == ROUND else run.questions(ROUND)
        waiting = [Question(path) for path in chosen if path not in drawn][: ROUND - len(drawn)]
        for place, path in zip(places, drawn, strict=False):
            waiting.insert(place, Question(path, is_random=True))
        return replace(position, waiting=waiting, asked=0)

    def _go(self, run: Run, position: Position, can_undo: bool = True) -> None:
        if position.sheet != self.now.sheet:
            self._write(position.sheet)
        if can_undo:
            self._history.append(self.now)
        is_new, self.run, self.now, self.step = run is not self.run, run, position, self.step + 1
        if is_new:
            self.saving.cancel()  # if it has yet to start
            self.saving = self._saver.submit(self._save, run)

    def _sheet(self) -> AnswerSheet:
        """The answers, as the user has them if they edited the file meanwhile."""
        if (found := self._on_disk()) != self._written:
            self.now = replace(self.now, sheet=self._take_in(found))
            self._history.clear()
        return self.now.sheet

    def _take_in(self, content: bytes) -> AnswerSheet:
        sheet = self.run.sheet_with({}, read_answers(self._file)) if content else {}
        if content and content != as_csv(answers_table(sheet)):
            keep_a_copy(self._file, "has been edited, and will be written anew")
        self._written = content
        return sheet

    def _on_disk(self) -> bytes:
        return self._file.read_bytes() if self._file.exists() else b""

    def _write(self, sheet: AnswerSheet) -> None:
        content = as_csv(answers_table(sheet)) if sheet else b""
        if content:
            with atomic_path(self._file) as partial, partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        else:
            self._file.unlink(missing_ok=True)
        self._written = content

    def _save(self, run: Run) -> None:
        with output_folder(self.folder, True, (), but_answers=True) as fresh:
            run.write_into(fresh)
