"""Write each method's labels for the target of a user's own data set."""

from pathlib import Path

from protoadapt.evaluation.predictions import write_task_predictions
from protoadapt.params import Params
from stages import method_results, run_stage
from stages.adapt import open_grid


def predictions(params: Params, name: str) -> None:
    folder = Path("data/predictions", name)
    folder.mkdir(parents=True, exist_ok=True)
    if name in params.datasets:
        grid = open_grid(params, name, params.methods)
        for result in (each for each in method_results(params) if each.dataset == name):
            task, outcomes = grid.outcomes(result.method, params.of_method(result.method))
            write_task_predictions(folder / f"{result.setting}-{result.method}.csv", task, outcomes)


if __name__ == "__main__":
    run_stage(predictions)
