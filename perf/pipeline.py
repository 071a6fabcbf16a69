"""The default pipeline in a fresh copy with an empty store: cold, with nothing to do, and `-S k=3`."""

import tempfile
from functools import partial
from pathlib import Path

from perf.clone import Clone
from perf.common import print_heading, seconds


def main() -> None:
    print_heading("The default pipeline, on digits")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Clone.fresh(Path(scratch))
        for name, command in {"cold": "dvc repro", "no-op": "dvc repro", "k=3": "dvc exp run -S k=3"}.items():
            print(f"  {name:8}{command:20}{seconds(partial(clone.run, command)):6.1f} s", flush=True)


if __name__ == "__main__":
    main()
