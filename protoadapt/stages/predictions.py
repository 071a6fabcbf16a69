"""Write a run for each method on a user's own data, as `protoadapt adapt` does, with the first seed.

Also write the measures by which to choose among them with no label.
"""

from pathlib import Path

import numpy as np

from protoadapt.benchmark import Result
from protoadapt.choosing import ensemble_agreement
from protoadapt.config import PREDICTIONS_FOLDER
from protoadapt.data.tasks import Split
from protoadapt.params import Params
from protoadapt.run.api import adapt
from protoadapt.run.prediction_table import as_csv
from protoadapt.scores import agreement
from protoadapt.stages import file_stem, method_results, run_stage
from protoadapt.stages.adapt import open_grid
from protoadapt.storage import project_path, write_file, write_json


def main(params: Params, name: str) -> None:
    (PREDICTIONS_FOLDER / name).mkdir(parents=True, exist_ok=True)
    results = [each for each in method_results(params) if each.dataset == name and not each.failures]
    labels: dict[str, np.ndarray] = {}
    for number, copy in enumerate(params.by_backbone(name) if results else ()):
        if its_own := [each for each in results if each.backbone in ("", copy.backbone[0])]:
            labels |= _write_runs(copy, name, number, its_own)
    write_json(Path("metrics/choice", f"{name}.json"), _choice(results, labels))


def _choice(results: list[Result], labels: dict[str, np.ndarray]) -> dict[str, dict[str, dict[str, float]]]:
    """By setting, so that where classes may be new, only methods that can reject are compared."""
    found: dict[str, dict[str, dict[str, float]]] = {}
    for each in results:
        measures = {"probe": each.mean("probe")} if "probe" in each.measures() else {}
        if (voters := [labels[rival.candidate] for rival in results if rival.setting == each.setting])[1:]:
            measures["ensemble"] = ensemble_agreement([labels[each.candidate]], voters).item()
        found.setdefault(each.setting, {})[each.candidate] = {
            key: round(measures[key], 2) for key in measures
        }
    return found


def _write_runs(params: Params, name: str, backbone: int, results: list[Result]) -> dict[str, np.ndarray]:
    """Returns each candidate's labels, in the target's order."""
    labels = {}
    methods = [params.method(method, name) for method in dict.fromkeys(each.method for each in results)]
    grid = open_grid(params, name, methods, backbone)
    source, target, classes = params.own[name].inputs()
    answers = (file := params.own[name].answers) and project_path(file)
    for method in methods:
        arguments: dict = params.of_method(method.name) | dict(params.options(name)) | {"answers": answers}
        run = adapt(source, target, classes=classes, method=method.name, seed=params.seeds[0], **arguments)
        table = run.predictions.copy()
        if len(fits := grid.plan(method, Split())) > 1:
            by_seed = [outcome["transduction_"] for outcome in grid.outcomes(fits, method.name)]
            shares = agreement(by_seed, 0)[np.argsort(fits[0].task.target_rows)]
            table.loc[table["problem"] == "", "seed_agreement"] = shares
        for result in (each for each in results if each.method == method.name):
            folder = PREDICTIONS_FOLDER / name / file_stem(f"{result.setting}-{result.candidate}")
            run.save(folder, overwrite=True)
            write_file(folder.with_name(f"{folder.name}.csv"), as_csv(table))
            labels[result.candidate] = table["label"][table["problem"] == ""].to_numpy(str)
    return labels


if __name__ == "__main__":
    run_stage(main)
