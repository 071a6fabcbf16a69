"""Put a data set into the store, and output a small manifest of it."""

from pathlib import Path

from protoadapt.config import Params
from protoadapt.data.public_sets import obtain
from protoadapt.storage import read_json, write_json
from stages import run_stage, watch_file


def main(params: Params, name: str) -> None:
    is_own = name in params.own
    manifest = read_json(watch_file("data", name)) if is_own else obtain(params.dataset(name)).manifest()
    write_json(Path("data/manifests", f"{name}.json"), manifest)


if __name__ == "__main__":
    run_stage(main)
