"""A run's images with their labels, for other programs: which of them go, and under what names."""

import hashlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from numbers import Real
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from protoadapt.data.answers import ANSWERED
from protoadapt.data.folders import has_image_suffix
from protoadapt.errors import InputError
from protoadapt.features.decode import AnyImage
from protoadapt.messages import announce, counted, hint, note, progress, some
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.run.export.consumers import EXPORT_FORMATS, ExportFormat
from protoadapt.run.export.copies import Suffixes, loadable_file
from protoadapt.run.export.destination import RECORD_FILE, export_folder, write_record
from protoadapt.run.export.portable_names import distinct_names
from protoadapt.run.prediction_table import as_csv
from protoadapt.run.scene import Scene
from protoadapt.storage import FORMULA_START, write_file

TABLE_FILE, LEFT_OUT_FILE = "export.csv", "left_out.csv"
ROOT_OPTION = "--root (in Python, load(folder, root=...))"
MAX_THREADS = 8


def export_run(
    predictions: pd.DataFrame,
    scene: Scene,
    out: Path,
    to: str,
    min_confidence: float,
    overwrite: bool,
) -> pd.DataFrame:
    """As `Run.export`."""
    if to not in EXPORT_FORMATS:
        raise InputError(f"cannot export to {to!r}{hint(str(to), EXPORT_FORMATS)}")
    if not isinstance(min_confidence, Real) or not 0 <= min_confidence <= 1:
        raise InputError(f"the least confidence must be from 0 to 1, not {min_confidence!r}")
    form = EXPORT_FORMATS[to]
    table, left_out = _chosen(predictions, scene.target.images, form, min_confidence)
    images = scene.target.images[table.index]
    _require_originals(images)
    classes = sorted({*scene.classes, *predictions["label"]} - {"", UNKNOWN_NAME})  # answers may name more
    present = sorted(set(table["label"]) - {"", UNKNOWN_NAME})
    names = distinct_names(present, taken=(TABLE_FILE, LEFT_OUT_FILE, RECORD_FILE))
    folders = {} if form.folder else dict(zip(present, names, strict=True))
    places = [form.folder or folders[label] for label in table["label"]]
    with export_folder(out, overwrite, scene) as fresh:
        files = _write_images(fresh, places, table["original"].tolist(), images, form.suffixes)
        table = table.reset_index(drop=True).assign(converted=files["converted"])
        table.insert(0, "path", files["path"])
        form.describe(fresh, table, classes)
        originals = [re.sub(f"^{FORMULA_START}", "./", path) for path in table["original"]]
        write_file(fresh / TABLE_FILE, as_csv(table.assign(original=originals)))
        if len(left_out):
            write_file(fresh / LEFT_OUT_FILE, as_csv(left_out))
        checksums = dict(zip(files["path"], files["checksum"], strict=True))
        label_of = {folder: label for label, folder in folders.items()}
        write_record(fresh, checksums, to=to, min_confidence=float(min_confidence), folders=label_of)
    if renamed := [f"{label!r:.40} is in {name!r:.40}" for label, name in folders.items() if name != label]:
        note(
            f"not every class's name will do for a folder: {some(renamed)}. {TABLE_FILE} has the exact names"
        )
    if form.is_training_set and (empty := [name for name in classes if name not in present]):
        note(f"no exported image is of {counted(len(empty), 'class')}: {some(empty)}")
    _announce_export(out, table, left_out)
    announce(form.usage.format(out=str(out), absolute=str(out.resolve())))
    return table


def _chosen(
    predictions: pd.DataFrame, images: np.ndarray, form: ExportFormat, least: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to export, and the others with a reason. Outside a training set, doubt costs a label."""
    files = [image if isinstance(image, str) else row for row, image in enumerate(images)]
    table = predictions[~predictions[["path", "label"]].assign(file=files).duplicated()]  # a list may repeat
    is_unsure = table["confidence"] < least
    faults = {"unreadable": table["label"] == ""}
    if form.is_training_set:
        faults |= {UNKNOWN_NAME: table["label"] == UNKNOWN_NAME, f"below confidence {least:g}": is_unsure}
    reasons = pd.Series(np.select(list(faults.values()), list(faults), ""), table.index)
    left_out = table[["path", "label", "confidence"]].assign(reason=reasons)[reasons != ""]
    if len(left_out) == len(table):
        raise InputError(f"no image is left to export: {_tally(left_out)}")
    table = table.assign(label=table["label"].mask(is_unsure, ""), original=table["path"])
    return table.loc[reasons == "", ["label", "confidence", ANSWERED, "original"]], left_out


def _require_originals(images: np.ndarray) -> None:
    if any(image is None for image in images):
        raise InputError(
            "the run has no files for its images, which came as features or from memory. If its paths name "
            f"files, give the folder that they start from as {ROOT_OPTION}"
        )
    if missing := [each for each in images if isinstance(each, str) and not os.path.isfile(each)]:  # noqa: PTH113 - never raises
        raise InputError(
            f"cannot find {counted(len(missing), 'image')} of the run: {some(missing)}. If the target has "
            f"moved, give its folder as {ROOT_OPTION}"
        )


def _write_images(
    out: Path, folders: list[str], originals: list[str], images: np.ndarray, suffixes: Suffixes
) -> pd.DataFrame:
    """Each one's `path`, `checksum`, and whether it was `converted`."""
    names = [PureWindowsPath(path).name for path in originals]  # which knows both separators
    own_suffixes = [name[name.rfind(".") :] * has_image_suffix(name) for name in names]
    stems = pd.Series(list(map(str.removesuffix, names, own_suffixes, strict=True)), dtype=object)
    stems = stems.groupby(folders).transform(lambda each: distinct_names(each.tolist()))
    for folder in set(folders):
        (out / folder).mkdir()
    paths = [f"{folder}/{stem}" for folder, stem in zip(folders, stems, strict=True)]
    with ThreadPoolExecutor(min(MAX_THREADS, os.process_cpu_count() or 1)) as pool:
        write = partial(_write_image, out, suffixes)
        written = pool.map(write, images, paths, own_suffixes, buffersize=4 * MAX_THREADS)
        rows = list(progress(written, "exporting", len(paths), unit=" images"))
    return pd.DataFrame(rows, columns=["path", "checksum", "converted"])


def _write_image(
    out: Path, suffixes: Suffixes, image: AnyImage, path: str, suffix: str
) -> tuple[str, str, bool]:
    try:
        content, suffix, converted = loadable_file(image, suffix, suffixes)
    except InputError as error:
        raise InputError(f"cannot export {image if isinstance(image, str) else path}: {error}") from error
    with (out / (path + suffix)).open("xb") as file:  # never over another, however a drive compares names
        file.write(content)
    return path + suffix, hashlib.sha256(content).hexdigest(), converted


def _announce_export(out: Path, table: pd.DataFrame, left_out: pd.DataFrame) -> None:
    labels = table["label"]
    classes = counted(len(set(labels) - {"", UNKNOWN_NAME}), "class")
    announce(
        f"Wrote {counted(len(table), 'image')} of {classes} to {out}; {TABLE_FILE} lists their originals."
    )
    parts = {
        "in another format than the original, which would not load": table["converted"].sum(),
        f"labelled {UNKNOWN_NAME}": (labels == UNKNOWN_NAME).sum(),
        "below the least confidence, and so with no label": (labels == "").sum(),
    }
    for what, count in parts.items():
        if count:
            announce(f"  {count:,} {what}")
    if len(left_out):
        announce(
            f"Left out {counted(len(left_out), 'image')}, which {LEFT_OUT_FILE} lists: {_tally(left_out)}."
        )


def _tally(left_out: pd.DataFrame) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_out["reason"].value_counts().items())
