"""Run one ablation or sweep on a data set, if it has the setting for it."""

from dataclasses import replace

from protoadapt.evaluation.results import write_results
from protoadapt.evaluation.studies import STUDIES, variants
from protoadapt.methods import runs_in
from protoadapt.params import Params
from stages import results_file, run_stage
from stages.adapt import open_grid


def study(params: Params, name: str, dataset: str) -> None:
    subject, setting = STUDIES[name]
    peers = (
        [method for method in params.methods if runs_in(method, setting)] if name == "unknown_classes" else []
    )
    results = []
    splits_own_data = dataset in params.own and name == "unknown_classes"
    if (split := params.class_splits(dataset).get(setting)) is not None and not splits_own_data:
        grid = open_grid(params, dataset, [subject])
        values, classes = getattr(params.sweeps, name, []), grid.table.labels.tolist()
        for method in dict.fromkeys([subject, *peers]):
            for variant in variants(name, values, params.of_method(method), split, classes):
                result = grid.run(
                    method, variant.arguments, setting, variant.split, draw_map=name == "ablations"
                )
                results.append(replace(result, study=name, variant=variant.label))
    write_results(results_file(dataset, f"study-{name}"), results)


if __name__ == "__main__":
    run_stage(study)
