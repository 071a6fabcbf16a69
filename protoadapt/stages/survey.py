"""Hash what DVC cannot depend on by path: the code, wherever it is installed, and the user's benchmarks.

Each costly stage gets a file of its own, so an edit or an upgrade reruns only the stages that it reaches.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from protoadapt.benchmark.studies import STUDIES
from protoadapt.data import Samples
from protoadapt.features import backbone_name, is_folder
from protoadapt.hashing import ROOT, file_hash, reachable_modules, source_file, text_fingerprint
from protoadapt.messages import note
from protoadapt.own_methods import is_own, own_fingerprint
from protoadapt.params import Params
from protoadapt.project import TEMPLATE
from protoadapt.stages import METHOD_STAGES, run_stage, stage_of, survey_file
from protoadapt.storage import write_json

SOURCE_SUFFIXES = (".py", ".yaml", ".csv", ".html", ".css", ".js")


def main(params: Params) -> None:
    own = {
        method: {
            "code": own_fingerprint(method, params.of_method(method)["params"]),
            "params": repr(params.of_method(method)),
        }
        for method in filter(is_own, params.methods)
    }
    folders = ROOT / "protoadapt", TEMPLATE / "data/published"
    files = {file for each in folders for file in each.rglob("[!.]*") if file.suffix in SOURCE_SUFFIXES}
    found: dict[str, Any] = {
        "all": [text_fingerprint(sorted(files)), own],
        "download": _code("manifest"),
        "extract": [_code("extract"), _folder_hashes(params)],
        "study": [_code("adapt", [*params.methods, *(study.method for study in STUDIES.values())]), own],
        "benchmarks": {
            name: _manifest(params, name) for name in params.datasets if name in params.benchmarks
        },
    }
    for stage in METHOD_STAGES:
        found[stage] = _code("adapt", [method for method in params.methods if stage_of(method) == stage])
    found["own_methods"] = [found["own_methods"], own]
    for name, content in found.items():
        write_json(survey_file(name), content)


def _code(stage: str, methods: Iterable[str] = ()) -> str:
    """A method is imported by its name. A module's data lies beside it, under the same stem."""
    named = (f"protoadapt.methods.{method}" for method in methods if not is_own(method))
    modules = sorted(reachable_modules(f"{__package__}.{stage}", *named))
    files = list(filter(None, map(source_file, modules)))
    return text_fingerprint([*files, *filter(Path.is_file, (file.with_suffix(".yaml") for file in files))])


def _manifest(params: Params, name: str) -> dict[str, Any]:
    """The splits are tried now, so that a mistake in one costs no extraction."""
    dataset, parts, splits = params.dataset(name), params.read_benchmark(name), params.class_splits(name)
    columns = {key: np.concatenate([getattr(part, key) for part in parts]) for key in ("labels", "domains")}
    labels = Samples.of(columns["labels"], **columns)
    for setting in params.settings:
        if setting in splits:
            dataset.split_tasks(labels, splits[setting])
        else:
            note(f"{name} does not run in the {setting} setting, since splits.{name} has no such split")
    inputs = [{"domain": part.domains[0].item()} | part.manifest() for part in parts]
    return {"inputs": inputs, "block": params.benchmarks[name].model_dump(mode="json")}


def _folder_hashes(params: Params) -> list[str]:
    """Of the backbones that are folders."""
    folders = (Path(name) for name in map(backbone_name, params.backbone) if is_folder(name))
    return [file_hash(file) for folder in folders for file in sorted(folder.glob("[!.]*")) if file.is_file()]


if __name__ == "__main__":
    run_stage(main)
