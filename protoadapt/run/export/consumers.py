"""What torchvision, Hugging Face's `datasets` and Label Studio each need of an export."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import pandas as pd

from protoadapt.data.label_studio import CHOICES_NAME, IMAGE_KEY, LOCAL_FILES_URL, PATH_KEY
from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.run.export.copies import FOR_BROWSERS, FOR_LOADERS, Suffixes
from protoadapt.storage import write_file, write_json

SPLIT_FOLDER = "train"  # `datasets` then looks for no split in the files' names
IMAGES_FOLDER, TASKS_FILE, CONFIG_FILE = "images", "tasks.json", "config.xml"
MAX_CHOICES_IN_VIEW = 30


class ExportFormat(NamedTuple):
    suffixes: Suffixes
    folder: str  # for all the images; if empty, each class has its own
    # Given the export's folder, its table, and all the run's classes.
    describe: Callable[[Path, pd.DataFrame, list[str]], None]
    usage: str
    is_training_set: bool = True  # which has no place for an image without a class


def _write_metadata(folder: Path, table: pd.DataFrame, classes: list[str]) -> None:
    """In Parquet: from CSV or JSON, `datasets` would take 007 for a number, and 2024-05-01 for a time."""
    import pyarrow
    import pyarrow.parquet

    columns = {
        "file_name": [path.removeprefix(f"{SPLIT_FOLDER}/") for path in table["path"]],
        "label": pd.Index(classes).get_indexer(table["label"]),
        "confidence": table["confidence"].tolist(),
    }
    features = {"label": {"_type": "ClassLabel", "names": classes}}  # as `Dataset.to_parquet` keeps them
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    with (folder / SPLIT_FOLDER / "metadata.parquet").open("wb") as file:
        pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), file)


def _write_project(folder: Path, table: pd.DataFrame, classes: list[str]) -> None:
    """The tasks and the labelling config. A row with no label gets no prediction."""
    choices = _choices([*classes, UNKNOWN_NAME])
    tasks = []
    for row in table.itertuples():
        data = {IMAGE_KEY: LOCAL_FILES_URL + quote(row.path), PATH_KEY: row.original}
        tasks.append(
            {
                "data": data,
                "predictions": [_prediction(choices[row.label], row.confidence)] if row.label else [],
            }
        )
    write_json(folder / TASKS_FILE, tasks)
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name=IMAGE_KEY, value=f"${IMAGE_KEY}", maxHeight="60vh")
    layout = "select" if len(choices) > MAX_CHOICES_IN_VIEW else "inline"
    control = ElementTree.SubElement(
        view, "Choices", name=CHOICES_NAME, toName=IMAGE_KEY, choice="single-radio", layout=layout
    )
    control.extend(ElementTree.Element("Choice", value=choice) for choice in choices.values())
    ElementTree.indent(view)
    write_file(folder / CONFIG_FILE, ElementTree.tostring(view, "unicode") + "\n")


def _choices(labels: list[str]) -> dict[str, str]:
    """To Label Studio, $ starts a variable. Its wide form looks the same, and matches the class again."""
    choices = {label: label.replace("$", "\N{FULLWIDTH DOLLAR SIGN}") for label in labels}
    for label, choice in choices.items():
        if min(label) < " " or {*label} & {*"\ufffe\uffff"} or (choice != label and choice in choices):
            raise InputError(f"Label Studio cannot show the class {label!r}; rename it")
    return choices


def _prediction(choice: str, score: float) -> dict:
    result = {
        "from_name": CHOICES_NAME,
        "to_name": IMAGE_KEY,
        "type": "choices",
        "value": {"choices": [choice]},
    }
    return {"model_version": "protoadapt", "score": score, "result": [result]}


EXPORT_FORMATS = {
    "folders": ExportFormat(
        FOR_LOADERS, "", lambda *_: None, "Load it with torchvision.datasets.ImageFolder({out!r})."
    ),
    "huggingface": ExportFormat(
        FOR_LOADERS,
        SPLIT_FOLDER,
        _write_metadata,
        "Load it with datasets.load_dataset('imagefolder', data_dir={out!r}).",
    ),
    "label-studio": ExportFormat(
        FOR_BROWSERS,
        IMAGES_FOLDER,
        _write_project,
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={absolute!r}.\n"
        f"Make a project with {CONFIG_FILE}, add the folder {IMAGES_FOLDER} as its local storage "
        f"without syncing, and import {TASKS_FILE}.",
        is_training_set=False,
    ),
}
