"""The images in a folder, labelled by its subfolders or by the tables among them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.class_folders import folder_labels
from protoadapt.data.folders import has_image_suffix, list_files
from protoadapt.data.table_samples import columns_of, samples_in
from protoadapt.data.tables import TABLE_SUFFIXES
from protoadapt.errors import InputError
from protoadapt.messages import collected_notes, counted, note, some

# Files that are expected among images, and not worth a note.
DOCUMENT_SUFFIXES = (*TABLE_SUFFIXES, ".md", ".xml", ".yaml", "readme", "license")
LABEL_TABLES = {
    stem + suffix
    for stem in ("metadata", "labels", "_classes")
    for suffix in (".csv", ".tsv", ".jsonl", ".parquet")
}


def folder_samples(folder: Path, how: ReadOptions) -> Samples:
    paths: list[str] = []
    others: list[str] = []
    for path in list_files(folder):
        (paths if has_image_suffix(path) else others).append(path)
    if not paths:
        raise InputError(f"{folder} holds no images" + f", only {some(others)}" * bool(others))
    if odd := [path for path in others if not path.lower().endswith(DOCUMENT_SUFFIXES)]:
        note(f"{folder}: left out {counted(len(odd), 'file')} of no known image type: {some(odd)}")
    tables = [path for path in others if path.rpartition("/")[2].lower() in LABEL_TABLES]
    with collected_notes(quiet=True) as about_folders:
        # Subsets are no fault in a source that has one table for them all.
        labels = folder_labels(str(folder), paths, how.is_source and all("/" in table for table in tables))
    by_folders = Samples.of_files(folder, paths, labels, str(folder))
    if not (found := _by_tables(by_folders, [folder / table for table in tables], how)):
        found = by_folders
        for message in about_folders:
            note(message)
    if how.is_source and not any(found.label_counts):
        listings = [folder / path for path in others if path.lower().endswith(TABLE_SUFFIXES)]
        raise InputError(
            f"{folder} has no labels, which a source needs: put its images in a subfolder for each class, or "
            "their labels in metadata.csv"
            + "".join(f". If {file} has them, give that as the source" for file in listings[:1])
        )
    return found


def _by_tables(found: Samples, tables: list[Path], how: ReadOptions) -> Samples | None:
    """Beside class folders, a table counts only if it has a column called label, which differs from those."""
    has_classes = len(found.label_counts.keys() - {""}) > 1
    said: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for table in tables:
        try:
            columns = columns_of(table, whole := how._replace(root=table.parent, is_whole=True))
            if has_classes and not columns.named_labels:
                raise InputError("it has no column called label, so the folders are the classes")
            listed = samples_in(columns, whole)
        except InputError as error:
            if how.is_source and (not has_classes or how.label_column):
                raise
            note(f"{table} is passed over: {error}")
            continue
        for place, label, domain in zip(
            listed.places(), listed.labels.tolist(), listed.domains.tolist(), strict=True
        ):
            said[place].add((label, domain))
    if not said:
        return None
    places, blank = found.places(), {("", "")}
    if torn := [place for place, rows in said.items() if len({label for label, _ in rows}) > 1]:
        note(f"{found.name}: images with several labels count as unlabelled: {some(torn)}")
    if missing := sorted(said.keys() - places):
        note(f"{found.name} lacks {counted(len(missing), 'image')} that its table names: {some(missing)}")
    said |= dict.fromkeys(torn, blank)
    labels, domains = np.array([min(said.get(place, blank)) for place in places]).T
    pairs = {pair for pair in zip(found.labels.tolist(), labels.tolist(), strict=True) if pair[1]}
    is_like_folders = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    if not pairs or (has_classes and is_like_folders):
        return None
    note(f"{found.name}: the labels are those of {some(list(map(str, tables)))}")
    return replace(found, labels=labels, domains=domains)
