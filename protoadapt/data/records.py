"""From JSON, JSON Lines or Parquet to a DataFrame."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from protoadapt.data.folders import require_few_rows
from protoadapt.data.label_studio import flat_records
from protoadapt.errors import InputError
from protoadapt.storage import read_text


def json_table(path: Path) -> pd.DataFrame:
    """JSON Lines; or JSON that holds a list of records, a label for each path, or columns."""
    text, number = read_text(path), 1
    rows: Any = []
    try:
        if path.suffix.lower() == ".json" and not re.match(r"\s*\{.*\}\s*\n\s*\{", text):
            rows = json.loads(text)
        else:
            require_few_rows(path, text.count("\n") // 3)
            for number, line in enumerate(text.split("\n"), 1):  # noqa: B007 - the error names it
                rows += [json.loads(line)] if line.strip() else []
        if isinstance(rows, dict) and not any(isinstance(each, dict | list) for each in rows.values()):
            rows = [{"path": name, "label": label} for name, label in rows.items()]
        table = pd.DataFrame(rows if isinstance(rows, dict) else flat_records(rows), dtype=object)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {number + error.lineno - 1} is not JSON: {error.msg}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is no table: give a record for each image, with its path") from error
    return _with_plain_images(table)


def parquet_table(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            require_few_rows(path, (opened := pyarrow.parquet.ParquetFile(file)).metadata.num_rows)
            table = opened.read().to_pandas(ignore_metadata=True)
        for column, names in label_names(opened).items():
            table[column] = table[column].map(names)
    except (pyarrow.ArrowException, json.JSONDecodeError, LookupError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    return _with_plain_images(table)


def label_names(parquet_file: Any) -> dict[str, dict[int, str]]:
    """For each column of numbered labels, the names that Hugging Face's `datasets` keeps."""
    described = json.loads((parquet_file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    kinds = described.get("info", {}).get("features", {})
    return {column: dict(enumerate(kind["names"])) for column, kind in kinds.items() if "names" in kind}


def _with_plain_images(table: pd.DataFrame) -> pd.DataFrame:
    """Hugging Face's `datasets` writes an image as its bytes and its path, one of which may be null."""
    for name in table.columns if len(table) else ():
        if isinstance(first := table[name].iloc[0], dict) and first.keys() == {"bytes", "path"}:
            table[name] = [cell and (cell["bytes"] or cell["path"]) for cell in table[name]]
    return table
