"""From folders and lists on disk to matched classes: 200,000 files, and ten times as many.

`--beside CHECKOUT` times another revision too, in turn with this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from perf.common import print_heading

FILES = {"source": 150_000, "target": 50_000}
CLASSES, REPEATS = 345, 2
# A line for an image's path and its class's number; and the headings.
FORMS: dict[str, tuple[Callable[[str, int], str], str]] = {
    "list.txt": (lambda path, number: f"{path} {number}", ""),
    "table.csv": (lambda path, number: f"{path},class_{number},0.5", "path,label,confidence\n"),
    "foreign.txt": (lambda path, number: f"/home/ann/sets/{path} {number}", ""),
    "ids.csv": (lambda path, number: f"{path.removesuffix('.jpg')},class_{number}", "id,label\n"),
}
TIMED = """
import sys, time
from protoadapt.data.sides import read_sides
started = time.perf_counter()
read_sides(*sys.argv[1:])
print(time.perf_counter() - started)
"""


def write_inputs(folder: Path, times: int) -> dict[str, list[Path]]:
    """The files are empty, as no reader opens them."""
    inputs = {"class folders": [folder / side for side in FILES]}
    for side, count in FILES.items():
        rows = [(f"{side}/class_{row % CLASSES}/{row}.jpg", row % CLASSES) for row in range(count * times)]
        for number in range(CLASSES):
            (folder / side / f"class_{number}").mkdir(parents=True)
        for path, _ in rows:
            (folder / path).touch()
        for name, (line, headings) in FORMS.items():
            (file := folder / f"{side}-{name}").write_text(
                headings + "".join(f"{line(*row)}\n" for row in rows)
            )
            inputs.setdefault(name, []).append(file)
    os.sync()  # or the writing would slow the first timings
    return inputs


def time_reading(checkout: Path, sides: list[Path]) -> float:
    """Infinite if it is refused."""
    ended = subprocess.run([sys.executable, "-c", TIMED, *sides], cwd=checkout, capture_output=True)
    return float("inf" if ended.returncode else ended.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path)
    checkouts = [Path(__file__).parents[1], *filter(None, [parser.parse_args().beside])]
    print_heading(f"Reading and matching {CLASSES} classes, the best of {REPEATS}")
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            for name, sides in write_inputs(Path(scratch), times).items():
                rounds = [[time_reading(each, sides) for each in checkouts] for _ in range(REPEATS)]
                ours, *other = map(min, zip(*rounds, strict=True))
                title = f"{times * sum(FILES.values()):,} files, {name}"
                print(f"  {title}: {ours:.2f} s", *(f"against {each:.2f} s" for each in other), flush=True)


if __name__ == "__main__":
    main()
