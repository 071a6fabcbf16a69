"""Fits the weights of `consensus`'s gate to a folder of FAMILY/DOMAIN/CLASS/IMAGE, and rewrites weights.py.

python -m perf.fit_gate FOLDER

It also fits them without each family in turn. Those stay in the store, for the benchmarks to score with.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression

from perf.cases import Case, side_by_side, small_target, two_classes
from perf.families import FEW_SHARE, MIXED, SCORED, Draw, Wording, case_of, draws
from perf.held_out import examined, folds_file
from protoadapt.methods.consensus import weights
from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.consensus.gate import SHARES, Gate, new_chances, target_signs
from protoadapt.storage import write_file, write_json

RIDGE = 1e-3
PRIOR = np.array([0.69, 0.08, 0.23])  # that nothing is new, a few rows are, and many are
FIRST_SEED = 600  # the benchmarks draw other tasks
# What each gate learns from, and how much each counts.
LESSONS: dict[tuple[str, Wording], float] = {
    ("siglip-base", "names"): 4,
    ("siglip-base", "numbers"): 1,
    ("siglip-base", "no names"): 1,
    ("dinov2-small", "no names"): 3,
    ("resnet50", "no names"): 1,
    ("siglip-base", "names alone"): 1,
}
ROW_MODELS = {
    "new, if few are": [
        "strangeness",
        "core",
        "claim",
        "margin",
        "class tightness",
        "name lead",
        "label margin",
        "mean shortfall",
    ],
    "new, if many are": [
        "match",
        "claim",
        "runner-up",
        "class tightness",
        "name lead",
        "name margin",
        "mean match",
    ],
    "label is right": ["margin", "label likeness", "label margin", "label support"],
}


class Example(NamedTuple):
    draw: Draw
    kind: str
    signs: Signs
    is_new: np.ndarray
    is_right: np.ndarray
    weight: float

    @property
    def share(self) -> int:
        """0 if nothing is new, 1 if a few rows are, and 2 if many are."""
        return int(self.is_new.any()) * (1 if (SCORED | MIXED)[self.draw.setting].few else 2)


def lessons(folder: Path) -> Iterator[tuple[Draw, Case, float]]:
    """The scored settings, and other mixes and sizes. Large classes are slow, so a few count a lot."""
    for number, ((backbone, wording), weight) in enumerate(LESSONS.items()):
        seeds = range(FIRST_SEED + 12 * number, FIRST_SEED + 12 * (number + 1))
        for settings, some, most, part in [
            (SCORED, seeds, 40, 1.0),
            (MIXED, seeds[:6], 40, 1.0),
            (SCORED, seeds[4:6], 100, 10.0),
            (SCORED, seeds[6:8], 10, 1.0),
            (SCORED, seeds[8:10], 4, 0.5),
        ]:
            for draw in draws(folder, settings, some, most):
                yield draw, case_of(draw, folder, backbone, wording), weight * part
        yield from ((*each, 1.4 * weight) for each in odd_lessons(folder, backbone, wording, seeds))


def odd_lessons(folder: Path, backbone: str, wording: Wording, seeds: range) -> Iterator[tuple[Draw, Case]]:
    """Tiny targets, two classes, and several times as many classes as a family has."""
    random = np.random.default_rng(seeds.start)
    make = partial(case_of, folder=folder, backbone=backbone, wording=wording)
    for draw in draws(folder, SCORED, seeds[:2]):
        case = make(draw)
        yield draw, small_target(int(len(set(case.truth)) * random.uniform(1, 3)) + 4, case, random)
    for draw in draws(folder, SCORED, seeds[2:3]):
        yield draw, two_classes(make(draw), random)
    for draw in draws(folder, SCORED, seeds[3:4], most=15):
        parts = [make(draw._replace(seed=draw.seed + part)) for part in range(random.integers(3, 8))]
        yield draw, side_by_side(parts, random)


def example_of(draw: Draw, case: Case, weight: float) -> Example:
    """A task counts by its accuracy: where the features fail, no gate can gain much."""
    model, found = examined(case)
    is_new = case.is_new[found.anchors]
    is_right = model.classes_[found.labels.scores.argmax(axis=1)] == case.truth[found.anchors]
    return Example(draw, found.kind, found.signs, is_new, is_right, weight * is_right[~is_new].mean())


def regress(
    names: list[str], table: np.ndarray, answers: np.ndarray, counts: np.ndarray
) -> list[dict[str, float]]:
    """The log odds of each answer against the first, as a weight for each name."""
    mean, deviation = table.mean(axis=0), table.std(axis=0) + 1e-6
    model = LogisticRegression(alpha=RIDGE, solver="newton-cholesky")
    model.fit((table - mean) / deviation, answers, counts / counts.sum())
    both = np.column_stack([model.coef_ / deviation, model.intercept_ - model.coef_ @ (mean / deviation)])
    odds = both[1:] - both[0] if len(both) > 1 else both
    return [{name: float(f"{w:.4g}") for name, w in zip([*names, "base"], row, strict=True)} for row in odds]


def row_model(name: str, examples: list[Example], lesson: Callable[[Example], tuple]) -> dict[str, float]:
    """`lesson` gives the answer for each row, and how much of its task each row counts for."""
    names = ROW_MODELS[name]
    table = np.vstack(
        [np.column_stack(np.broadcast_arrays(*(each.signs[sign] for sign in names))) for each in examples]
    )
    answers, parts = zip(*map(lesson, examples), strict=True)
    counts = np.concatenate([each.weight * part for each, part in zip(examples, parts, strict=True)])
    return regress(names, table.astype(float), np.concatenate(answers), counts)[0]


def fit_gate(examples: list[Example]) -> Gate:
    def newness(each: Example) -> tuple:
        return each.is_new, 1 / np.bincount(each.is_new)[each.is_new.astype(int)]

    gate = {
        "label is right": row_model(
            "label is right", examples, lambda e: (e.is_right, ~e.is_new / len(e.is_new))
        )
    }
    for number, (share, usual) in enumerate(zip(SHARES, (FEW_SHARE, 0.5), strict=True), 1):
        # Fitted with new and known rows alike, and then moved to their usual shares.
        name = f"new, if {share} are"
        gate[name] = row_model(name, [each for each in examples if each.share == number], newness)
        gate[name]["base"] = round(gate[name]["base"] + float(np.log(usual / (1 - usual))), 3)
    wholes = [target_signs(each.signs, new_chances(each.signs, gate)) for each in examples]
    shares, counts = np.array([(each.share, each.weight) for each in examples]).T
    counts *= (PRIOR / np.bincount(shares.astype(int), counts))[shares.astype(int)]
    odds = regress([*wholes[0]], np.array([[*each.values()] for each in wholes]), shares, counts)
    return gate | {f"{share} are new": each for share, each in zip(SHARES, odds, strict=True)}


def fit_gates(examples: list[Example]) -> dict[str, Gate]:
    return {kind: fit_gate([each for each in examples if each.kind == kind]) for kind in ("images", "names")}


def as_source_code(tables: Mapping) -> str:
    return re.sub(r"\n( *})", r",\n\1", json.dumps(tables, indent=4))  # as ruff would have it


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    examples = Parallel(-1)(delayed(example_of)(*each) for each in lessons(parser.parse_args().folder))
    families = sorted({each.draw.family for each in examples})
    folds = {name: fit_gates([each for each in examples if each.draw.family != name]) for name in families}
    write_json(folds_file(), folds)
    gates = as_source_code(fit_gates(examples))
    heading = '"""The weights of the gate. `python -m perf.fit_gate` writes this file."""'
    write_file(Path(weights.__file__), f"{heading}\n\nFITTED_ON = {json.dumps(families)}\nGATES = {gates}\n")
    print(f"Fitted to {len(examples):,} tasks. Wrote {weights.__file__}.")


if __name__ == "__main__":
    main()
