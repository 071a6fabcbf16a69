"""What the review page shows. An image goes by its row, never by its file's name."""

from collections import Counter
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from protoadapt.data.answers import BY_GROUP
from protoadapt.data.folders import natural_key
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.run.review.rounds import Review
from protoadapt.run.summary import groups_in
from protoadapt.run.trust import FEWEST_ANSWERS, random_sample

LIKELY_CLASSES = 5
LOOK_ALIKES = 8
LATEST_ANSWERS = 8
MAX_GROUPS = 20
TYPICAL, UNTYPICAL = 8, 8  # images of a group


class Tile(NamedTuple):
    side: str  # source or target
    row: int
    path: str
    label: str


class View:
    def __init__(self, review: Review) -> None:
        self.review, self._scene = review, review.run.scene

    def question(self) -> dict[str, Any] | None:
        if not (waiting := self.review.now.waiting):
            return None
        fitted, paths = self.review.run.fitted, self._scene.seen_paths
        row, others = self._seen_row.get(waiting[0].path), []
        likely = self.classes()[:LIKELY_CLASSES]
        if row is not None:  # or else it cannot be read
            others = [self._tile(paths[other]) for other in fitted.look_alikes(row, LOOK_ALIKES)]
            likely = fitted.likely_labels(row, LIKELY_CLASSES).tolist()
        # The model has yet to hear of the classes that were named in this round.
        likely += [
            name for name in self._named() if name not in self.review.run.model.classes and name not in likely
        ]
        return {
            "image": self._tile(waiting[0].path),
            "is_random": waiting[0].is_random,
            "look_alikes": others,
            "choices": [(name, self._example(name)) for name in likely[:9]],
        }

    def groups(self) -> list[dict[str, Any]]:
        found = groups_in(self.review.run.table)
        for group in found[:MAX_GROUPS]:
            paths = self.review.run.members(group["unknown_group"])
            group["typical"] = list(map(self._tile, paths[:TYPICAL]))
            group["untypical"] = list(map(self._tile, paths[TYPICAL:][-UNTYPICAL:]))
        return found

    def classes(self) -> list[str]:
        return sorted({*self._scene.classes, *self._named()}, key=natural_key)

    def latest_answers(self) -> list[Tile]:
        own = (path for path, each in reversed(self.review.now.sheet.items()) if each.way != BY_GROUP)
        return list(map(self._tile, islice(own, LATEST_ANSWERS)))

    def progress(self) -> dict[str, Any]:
        """The estimate comes with the saved run, since it takes several more rounds of learning."""
        review, labels = self.review, self.review.run.table["label"]
        is_done = review.saving.done()
        failure = review.saving.exception() if is_done else None
        ways = Counter(each.way if each.label else "skipped" for each in review.now.sheet.values())
        return {
            "is_saving": not is_done,
            "failure": failure,
            "summary": review.run.summary if is_done and not failure else None,
            "random": len(random_sample(self._scene.draws, review.now.sheet)),
            "fewest": FEWEST_ANSWERS,
            "ways": ways,
            "unknown": int((labels == UNKNOWN_NAME).sum()),
        }

    def _named(self) -> list[str]:
        labels = dict.fromkeys(each.label for each in self.review.now.sheet.values())
        return [name for name in labels if name not in self._scene.classes and name not in ("", UNKNOWN_NAME)]

    def _tile(self, path: str) -> Tile:
        row, answer = self._row[path], self.review.now.sheet.get(path)
        return Tile("target", row, path, answer.label if answer else self.review.run.table["label"].iat[row])

    def _example(self, name: str) -> Tile | None:
        """From the source if it has images, and otherwise one that got this answer."""
        examples = self._scene.examples
        for row in (examples.labels == name).nonzero()[0].tolist():
            if examples.images[row] is not None:
                return Tile("source", row, examples.shown_paths()[row], name)
        return next(
            (self._tile(path) for path, each in self.review.now.sheet.items() if each.label == name), None
        )

    @cached_property
    def _row(self) -> dict[str, int]:
        return {path: row for row, path in enumerate(self._scene.paths)}

    @cached_property
    def _seen_row(self) -> dict[str, int]:
        return {path: row for row, path in enumerate(self._scene.seen_paths)}
