"""Write a run for each method on a user's own data, as `protoadapt adapt` does, with the first seed."""

import numpy as np

from protoadapt.benchmark import Result
from protoadapt.config import PREDICTIONS_FOLDER
from protoadapt.data.tasks import Split
from protoadapt.params import Params
from protoadapt.run.api import adapt
from protoadapt.run.prediction_table import as_csv
from protoadapt.scores import agreement
from protoadapt.stages import file_stem, method_results, run_stage
from protoadapt.stages.adapt import open_grid
from protoadapt.storage import project_path, write_file


def main(params: Params, name: str) -> None:
    (PREDICTIONS_FOLDER / name).mkdir(parents=True, exist_ok=True)
    results = [each for each in method_results(params) if each.dataset == name and not each.failures]
    for number, copy in enumerate(params.by_backbone(name)):
        if its_own := [each for each in results if each.backbone in ("", copy.backbone[0])]:
            _write_runs(copy, name, number, its_own)


def _write_runs(params: Params, name: str, backbone: int, results: list[Result]) -> None:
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


if __name__ == "__main__":
    run_stage(main)
