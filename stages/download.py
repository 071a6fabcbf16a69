"""Put a data set into the store, and output a small manifest of it."""

from pathlib import Path

from protoadapt.datasets.obtain import describe, obtain
from protoadapt.params import Params
from protoadapt.storage import read_json, write_json
from stages import run_stage, watch_file


def download(params: Params, name: str) -> None:
    if name in params.own:
        manifest = read_json(watch_file(name))
    else:
        manifest = {key: describe(domain) for key, domain in obtain(params.dataset(name)).items()}
    write_json(Path("data/manifests", f"{name}.json"), manifest)


if __name__ == "__main__":
    run_stage(download)
