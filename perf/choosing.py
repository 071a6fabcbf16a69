"""The regret of choosing with no target label, on any folder of FAMILY/DOMAIN/CLASS/IMAGE.

python -m perf.choosing FOLDER [--settings closed] [--draws 6] [--no-grids] [--keep FITS]

Regret is the best candidate's score less the chosen one's, in points; candidates that tie share the choice.
`default` is a pool's first candidate. `consensus` has its shipped gate.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from perf.candidates import COMPARED, GRIDS, Candidate, grid_on, methods_on, outcomes_of
from perf.families import SCORED, Draw, case_of, draws
from perf.held_out import score_of
from perf.rival_scorers import all_measures, probes_of
from perf.suite import print_figures
from protoadapt.choosing import ensemble_agreement
from protoadapt.features import DEFAULT_BACKBONE
from protoadapt.methods import estimator_class

Pools = Mapping[str, list[Candidate]]  # the first candidate of each is the default
POOL_OF_A_TASK = ["setting", "pool", "family", "seed"]
ABOUT_A_CANDIDATE = [*POOL_OF_A_TASK, "place", "score"]
BASELINES = ["random pick", "default"]


def pools_of(methods: Sequence[str], backbones: Sequence[str], with_grids: bool) -> Pools:
    everything = methods_on(backbones, methods)
    pools = {
        "all": everything,
        "one backbone": methods_on(backbones[:1], methods),
        "never reject": [each for each in everything if not estimator_class(each.method).rejects],
        "may reject": [each for each in everything if estimator_class(each.method).rejects],
    }
    grids = {f"{method} grid": grid_on(method, backbones[0]) for method in GRIDS if with_grids}
    return {name: pool for name, pool in (pools | grids).items() if pool}


def measured(pools: Pools, tasks: Sequence[Draw], folder: Path, kept: Path) -> pd.DataFrame:
    """A row for each task, pool and candidate, with its true score and every measure."""
    fits = {name: [outcomes_of(each, tasks, folder, kept) for each in pool] for name, pool in pools.items()}
    tables = []
    for number, task in enumerate(tasks):
        backbones = {each.backbone for each in pools["all"]}
        cases = {name: case_of(task, folder, name, "no names") for name in backbones}
        probe, voters = probes_of(cases), [each[number]["labels"] for each in fits["one backbone"]]
        for name, pool in pools.items():
            outcomes = [each[number] for each in fits[name]]
            labels = [outcome["labels"] for outcome in outcomes]
            table = pd.DataFrame(all_measures(outcomes, [each.backbone for each in pool], cases, probe))
            if name.endswith("grid"):  # a search's scorer sees one candidate at a time
                table["ensemble of methods"] = ensemble_agreement(labels, voters)
            table["score"] = [score_of(cases[pool[0].backbone], each) for each in labels]
            where = {"setting": task.setting, "family": task.family, "seed": task.seed}
            tables.append(table.assign(place=table.index, pool=name, **where))
    return pd.concat(tables, ignore_index=True)


def regrets(candidates: pd.DataFrame) -> pd.DataFrame:
    """Of one setting and pool: a row for each family, and a column for each way to choose."""
    measures = candidates.drop(columns=ABOUT_A_CANDIDATE).dropna(axis=1, how="all")
    measures = measures.assign(**dict(zip(BASELINES, (0, -candidates["place"]), strict=True)))
    task = [candidates["family"], candidates["seed"]]
    loss = candidates["score"].groupby(task).transform("max") - candidates["score"]
    chosen = np.isclose(measures, measures.groupby(task).transform("max"), rtol=0, atol=1e-9)
    by_task = pd.DataFrame(np.where(chosen, loss.to_numpy()[:, None], np.nan), loss.index, measures.columns)
    table = by_task.groupby(task).mean().groupby(level=0).mean()
    if len(table) > 1:
        fixed = loss.groupby([candidates["family"], candidates["place"]]).mean().unstack()
        table["best scorer of the other families"] = left_out(table.drop(columns=BASELINES))
        table["best candidate of the other families"] = left_out(fixed)
    return table


def left_out(by_family: pd.DataFrame) -> list[float]:
    """Each family's regret in the column that is best on the other families."""
    return [row[by_family.drop(index=family).mean().idxmin()] for family, row in by_family.iterrows()]


def show(candidates: pd.DataFrame) -> None:
    for setting, rows in candidates.groupby("setting", sort=False):
        tables = {pool: regrets(each) for pool, each in rows.groupby("pool", sort=False)}
        print(f"{setting}: mean regret over families, by pool")
        print_figures(pd.concat({pool: table.mean() for pool, table in tables.items()}, axis=1))
        print(f"{setting}: regret among all, by family")
        print_figures(tables["all"].T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--settings", nargs="+", choices=[*SCORED], default=["closed"])
    parser.add_argument("--draws", type=int, default=6, help="tasks for each family and setting")
    parser.add_argument("--methods", nargs="+", default=COMPARED)
    parser.add_argument("--backbones", nargs="+", default=[DEFAULT_BACKBONE, "dinov2-small"])
    parser.add_argument("--no-grids", action="store_true", help="leave out the choice among params")
    parser.add_argument("--keep", type=Path, help="a folder for the fits; empty it if a method changes")
    options = parser.parse_args()
    tasks = list(draws(options.folder, options.settings, range(options.draws)))
    pools = pools_of(options.methods, options.backbones, not options.no_grids)
    with TemporaryDirectory() as scratch:
        show(measured(pools, tasks, options.folder, options.keep or Path(scratch)))


if __name__ == "__main__":
    main()
