"""Write a run for each method on a user's own data, as `protoadapt adapt` does, with the first seed."""

import numpy as np

from protoadapt.config import PREDICTIONS_FOLDER, Params
from protoadapt.data.tasks import Split
from protoadapt.run.api import adapt
from protoadapt.run.prediction_table import as_csv
from protoadapt.scores import agreement
from protoadapt.stages import method_results, run_stage
from protoadapt.stages.adapt import open_grid
from protoadapt.storage import project_path, write_file


def main(params: Params, name: str) -> None:
    (folder := PREDICTIONS_FOLDER / name).mkdir(parents=True, exist_ok=True)
    results = [each for each in method_results(params) if each.dataset == name and not each.failures]
    methods = [params.method(method, name) for method in dict.fromkeys(each.method for each in results)]
    if not methods:
        return
    grid = open_grid(params, name, methods)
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
        for setting in (each.setting for each in results if each.method == method.name):
            run.save(folder / f"{setting}-{method.name}", overwrite=True)
            write_file(folder / f"{setting}-{method.name}.csv", as_csv(table))


if __name__ == "__main__":
    run_stage(main)
