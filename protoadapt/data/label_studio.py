"""The annotations in an export of Label Studio: JSON, JSON-MIN or CSV."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from protoadapt.errors import InputError
from protoadapt.messages import note, some
from protoadapt.storage import read_text

# As in the tasks and the labelling config that `export` writes.
IMAGE_KEY, PATH_KEY, CHOICES_NAME = "image", "path", "label"
LOCAL_FILES_URL = "/data/local-files/?d="
FLAT_KEYS = {"annotation_id", "annotator"}  # of JSON-MIN and CSV, which have a row for each annotation

type Annotation = tuple[str, str, str]  # its place, the image's path, and the label


def json_annotations(file: Path) -> list[Annotation]:
    try:
        tasks = json.loads(read_text(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not JSON: {error}") from error
    return annotations_of(file, tasks if isinstance(tasks, list) else [tasks])


def annotations_of(file: Path, tasks: Iterable[dict[str, Any]]) -> list[Annotation]:
    """Each annotator's on its own, so that those who disagree are found like any answers that do."""
    try:
        found = [each for number, task in enumerate(tasks, 1) for each in _of_task(file, number, task)]
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is not an export of Label Studio with a choice for each image; for answers of your own, "
            "use a .csv file with the columns path and label"
        ) from error
    if not found:
        note(f"{file} holds no annotation of {CHOICES_NAME!r}; predictions and skipped tasks are not answers")
    return found


def flat_records(records: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """A task becomes a row for each annotation, with a column for each control. Other records stay."""
    rows = []
    for record in records:
        if not (isinstance(record, dict) and "data" in record and "annotations" in record):
            rows.append(record)
            continue
        chosen = [choices for _, choices in _nested_choices(record)] or [{}]
        rows += [record["data"] | choices for choices in chosen]
    return rows


def _of_task(file: Path, number: int, task: dict[str, Any]) -> Iterator[Annotation]:
    data = task.get("data", task)
    # A task that was not exported from here may still name its file.
    path = str(data.get(PATH_KEY) or unquote(data[IMAGE_KEY].rpartition(LOCAL_FILES_URL)[2]))
    for annotation, by_control in _nested_choices(task) if "data" in task else _flat_choices(task):
        choices = by_control.get(CHOICES_NAME, [])  # other controls that the user has added are passed over
        place = f"{file}, task {task.get('id', number)}, annotation {annotation}"
        if len(choices) > 1:
            raise InputError(f"{place} has several choices ({some(choices)}), but an image takes one label")
        yield from ((place, path, str(choice)) for choice in choices)


def _nested_choices(task: dict[str, Any]) -> Iterator[tuple[Any, dict[str, list[str]]]]:
    annotations = [each for each in task.get("annotations") or () if not each.get("was_cancelled")]
    for number, annotation in enumerate(annotations, 1):
        by_control: dict[str, list[str]] = defaultdict(list)
        for result in annotation["result"] or ():
            if "choices" in result.get("value", ()) or result.get("from_name") == CHOICES_NAME:
                by_control[result["from_name"]] += result["value"]["choices"]
        yield annotation.get("id", number), by_control


def _flat_choices(row: dict[str, Any]) -> Iterator[tuple[Any, dict[str, list[str]]]]:
    chosen = row.get(CHOICES_NAME)
    if chosen and row["annotation_id"] and not row.get("was_cancelled"):
        if isinstance(chosen, str) and chosen.startswith('{"choices": ['):  # several, in a CSV's cell
            chosen = json.loads(chosen)
        yield (
            row["annotation_id"],
            {CHOICES_NAME: chosen["choices"] if isinstance(chosen, dict) else [chosen]},
        )
