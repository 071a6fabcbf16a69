"""Put a data set into the store, and output a small manifest of it."""

from pathlib import Path

from protoadapt.datasets.obtain import describe, obtain
from protoadapt.params import Params
from protoadapt.storage import write_json
from stages import run_stage


def download(params: Params, name: str) -> None:
    domains = obtain(params.dataset(name))
    write_json(
        Path("data/manifests", f"{name}.json"), {key: describe(domain) for key, domain in domains.items()}
    )


if __name__ == "__main__":
    run_stage(download)
