"""The default pipeline in a fresh copy with an empty store: cold, with nothing to do, and `-S k=3`."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from perf.common import print_heading, seconds

CHECKOUT = Path(__file__).parents[1]


def fresh_copy(folder: Path) -> None:
    """A new repository of the checkout's files as they are now, without any result."""
    listed = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=CHECKOUT
    )
    for name in listed.decode().split("\0"):
        if (CHECKOUT / name).is_file() and not name.startswith(("metrics/", "dvc.lock")):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    for command in (
        "init",
        "config user.name test",
        "config user.email test@localhost",
        "add -A",
        "commit -m start",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)


def environment(store: Path) -> dict[str, str]:
    """This interpreter first on PATH, a store of its own, and no tracking server."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "DVC_"))
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return inherited | {"PATH": path, "PROTOADAPT_CACHE": str(store)}


def main() -> None:
    print_heading("The default pipeline, on digits")
    with tempfile.TemporaryDirectory() as scratch:
        fresh_copy(copy := Path(scratch, "copy"))
        run = partial(
            subprocess.run, cwd=copy, env=environment(Path(scratch, "store")), check=True, capture_output=True
        )
        for name, command in {"cold": "dvc repro", "no-op": "dvc repro", "k=3": "dvc exp run -S k=3"}.items():
            print(f"  {name:8}{command:20}{seconds(partial(run, command.split())):6.1f} s", flush=True)


if __name__ == "__main__":
    main()
