"""Hash a local weights file on every run, since DVC cannot depend on a path that may be unset."""

from pathlib import Path

from protoadapt.params import Params
from protoadapt.storage import file_hash, project_path, write_json
from stages import run_stage


def fingerprint(params: Params, backbone: str) -> None:
    write_json(
        Path("data/own", f"weights-{backbone}.json"), file_hash(project_path(params.weights[backbone]))
    )


if __name__ == "__main__":
    run_stage(fingerprint)
