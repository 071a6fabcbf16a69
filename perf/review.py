"""From a round of answers to new labels and the next question, through each interface.

python -m perf.review
"""

import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import protoadapt
from perf.common import print_heading, seconds
from perf.synthetic import write_task
from protoadapt.run.review.rounds import Review
from protoadapt.run.review.server import review_app
from protoadapt.run.saved import load_with_edits

SIZES = [(1_000, 31), (55_000, 12), (55_000, 345)]  # images a domain, and classes
ROUNDS = 3


def by_api(run: protoadapt.Run, truth: np.ndarray) -> float:
    times, questions = [], run.questions(10)
    for _ in range(ROUNDS):
        started = time.perf_counter()
        run = run.answer({path: truth[int(path)] for path in questions})
        _, questions = run.predictions, run.questions(10)
        times.append(time.perf_counter() - started)
    return max(times)


def by_page(folder: Path, truth: np.ndarray) -> tuple[float, float, float]:
    """The slowest reply at a round's end, and within one; and the wait for the estimate and the files."""
    review = Review(load_with_edits(folder, None), folder)
    client = review_app(review, "token", threading.Lock(), lambda: None).test_client()

    def answer() -> None:
        form = {"action": "answer", "step": review.step, "label": truth[int(review.now.waiting[0].path)]}
        if (status := client.post("/?token=token", data=form).status_code) != 200:
            raise SystemExit(f"the page answered {status}")

    times = []
    for _ in range(ROUNDS):
        *within, last = [seconds(answer) for _ in review.now.waiting]
        times.append((last, max(within), seconds(review.saving.result)))
    return tuple(np.max(times, axis=0))


def main() -> None:
    print_heading(f"The slowest of {ROUNDS} rounds of ten answers, on 2,048 made-up features")
    for rows, classes in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write_task(folder := Path(scratch), rows, rows, classes)
            truth = np.load(folder / "target.labels.npy").astype(str)
            run = protoadapt.adapt(folder / "source.npy", folder / "target.npy")
            run.save(folder / "run")
            in_python, (last, within, saving) = by_api(run, truth), by_page(folder / "run", truth)
            print(
                f"  {rows:,} images, {classes} classes: Python {in_python:.2f} s; page {last:.2f} s, "
                f"{within:.2f} s within a round; saved {saving:.1f} s later",
                flush=True,
            )


if __name__ == "__main__":
    main()
