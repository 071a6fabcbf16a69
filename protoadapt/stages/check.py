"""Check the methods' params before any work, and write what DVC cannot pick out of `params.yaml` by name."""

from pathlib import Path

from protoadapt.benchmark.studies import STUDIES
from protoadapt.data.tasks import CLOSED_SETTINGS
from protoadapt.errors import InputError
from protoadapt.methods import METHODS
from protoadapt.params import Params
from protoadapt.stages import VIEWS_FILE, run_stage, stage_of
from protoadapt.storage import write_json


def main(params: Params) -> None:
    used = [*params.methods, *(STUDIES[study].method for study in params.studies)]
    try:
        given = dict.fromkeys([*(name for name in METHODS if params.of_method(name)["params"]), *used])
        methods = {name: params.method(name, params.datasets[0]) for name in given}
        if params.finetune.enabled and "cpr" in used:  # not every backbone can be
            for each in params.by_backbone(params.datasets[0]):
                each.method("cpr", params.datasets[0])
        can_reject = any(methods[name].estimator.rejects for name in params.methods)
        if not can_reject and not set(params.settings) & set(CLOSED_SETTINGS):
            raise InputError(
                f"none of the methods {params.methods} can answer 'unknown', as the settings need"
            )
    except InputError as error:
        raise InputError(f"params.yaml: {error}") from error
    views = {
        "with_views": any(methods[name].uses_views for name in used),
        "rotations": any(methods[name].uses_rotations for name in used),
    }
    write_json(VIEWS_FILE, views)
    # So a new method's block needs no line in dvc.yaml.
    baselines = {name: methods[name].changes for name in params.methods if stage_of(name) == "baselines"}
    write_json(Path("data/params/baselines.json"), baselines)


if __name__ == "__main__":
    run_stage(main)
