"""Published values, on the real data."""

import os
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from perf.cases import SUITES
from perf.held_out import score_of
from protoadapt.benchmark.grid import Grid
from protoadapt.data import Samples
from protoadapt.data.catalogue import Part, Source, catalogue
from protoadapt.data.downloads import fetch
from protoadapt.data.feature_files import read_features
from protoadapt.data.public_sets import obtain
from protoadapt.features import Recipe
from protoadapt.features.extractor import Extractor
from protoadapt.methods import Method, estimator_class
from protoadapt.methods.prototypes import unit
from protoadapt.parallel import Workers

pytestmark = [pytest.mark.usefixtures("real_data"), pytest.mark.slow, pytest.mark.xdist_group("real data")]


def grid_of(dataset, table, seeds=1):
    return Grid(dataset.name, table, partial(dataset.split_tasks, table), range(seeds), Workers(0))


def published(name, seeds=1, domains=None):
    dataset = catalogue()[name].limited_to(domains or catalogue()[name].domains)
    return grid_of(dataset, obtain(dataset), seeds)


@cache
def office31(seeds=1):
    """Each image is extracted once. Views of amazon would take five minutes of a core without bf16, so as
    a target it has none, and CPR perturbs its features."""
    if seeds > 1:
        return replace(office31(), seeds=range(seeds))
    dataset, extractor = catalogue()["office31"], Extractor(Recipe("resnet50"))
    table = obtain(dataset)
    is_target = np.isin(table.labels, dataset.splits["universal"].sides(table.labels.tolist())[1])
    has_views = is_target & (table.domains != "amazon")
    rows = np.flatnonzero(has_views), np.flatnonzero(~has_views)
    parts = [extractor.extract(table.take(each), pairs) for each, pairs in zip(rows, (1, 0), strict=True)]
    table = Samples.joined(parts).take(np.argsort(np.concatenate(rows)))
    plain = replace(table, views=table.views[:, :0])

    def tasks_of(split):
        tasks = dataset.split_tasks(table, split)
        return [replace(task, target=plain) if task.name.endswith("A") else task for task in tasks]

    return replace(grid_of(dataset, table), tasks_of=tasks_of)


def run(grid, method, setting="closed", split=None):
    return grid.run(
        Method(method, estimator_class(method)()), setting, split or catalogue()[grid.name].splits[setting]
    )


@pytest.mark.parametrize(
    ("method", "d_to_w", "w_to_d", "tolerance"),
    [
        ("nn", 89.15, 98.73, 0.005),
        ("ncp", 93.56, 95.54, 0.005),
        ("mncp", 99.05, 99.49, 0.7),
        ("jda", 98.98, 100, 1.5),
        ("capls", 99.66, 100, 1.5),
        ("spl", 100, 100, 1.5),
    ],
)
def test_table_3_on_the_papers_own_features(method, d_to_w, w_to_d, tolerance):
    result = run(published("office_caltech10_decaf6", seeds=100, domains=["dslr", "webcam"]), method)
    assert [result.mean(task=task) for task in ("D-W", "W-D")] == pytest.approx(
        [d_to_w, w_to_d], abs=tolerance
    )


def test_the_public_surf_table():
    grid = published("office_caltech10_surf")
    assert round(run(grid, "nn").mean(), 1) == 31.4
    assert run(grid, "jda").mean() == pytest.approx(46.8, abs=1.5)


def test_office_caltech10_has_the_sizes_of_the_papers_table_2():
    table = obtain(catalogue()["office_caltech10"])
    assert list(Counter(table.domains).values()) == [1123, 958, 157, 295]
    assert list(Counter(table.labels[table.domains == "dslr"]).values()) == [
        12,
        21,
        12,
        13,
        10,
        24,
        22,
        12,
        8,
        23,
    ]


def test_our_resnet50_gives_the_published_features():
    office = catalogue()["office31"]
    file = Source("office-D-resnet50-noft.mat", "git:a26affda86d065cb047dcea4292238323b6aa6d4")
    theirs = read_features(*fetch(office, Part(["dslr"], [file]))).features
    ours = Extractor(Recipe("resnet50", crop=False)).extract(obtain(office.limited_to(["dslr"]))).features
    assert (unit(ours) * unit(theirs)).sum(axis=1).min() >= 0.999


@pytest.mark.parametrize(
    ("setting", "sources", "targets"),
    [
        ("universal", {1808, 323, 526}, {1967, 332, 564}),
        ("open", {958, 157, 295}, {1967, 332, 564}),
        ("partial", {2817, 498, 795}, {958, 157, 295}),
    ],
)
def test_office31_splits_have_the_standard_sizes(setting, sources, targets):
    tasks = office31().tasks_of(catalogue()["office31"].splits[setting])
    assert {len(task.source_rows) for task in tasks} == sources
    assert {len(task.target_rows) for task in tasks} == targets


def test_spl_on_office31():
    assert run(office31(), "spl").mean() == pytest.approx(89.6, abs=0.6)  # as published


@pytest.mark.parametrize(
    ("setting", "floor"), [("universal", 93), ("open", 93.5), ("closed", 87), ("partial", 95)]
)
def test_consensus_on_office31(setting, floor):
    assert run(office31(), "consensus", setting).mean() >= floor


def test_consensus_finds_two_new_classes_though_half_the_sources_are_absent():
    split = replace(catalogue()["office31"].splits["universal"], target_only=["pen", "phone"])
    ours, simple = (
        run(office31(), method, "universal", split).mean() for method in ("consensus", "threshold")
    )
    assert ours > simple - 3


def stress_scores(title, method="consensus"):
    cases = list(SUITES["stress"][title]("resnet50", 0))
    fits = (estimator_class(method)().fit(*case[:3]) for case in cases)
    return np.mean([score_of(case, fit.transduction_) for case, fit in zip(cases, fits, strict=True)])


@pytest.mark.parametrize("title", ["one crowded class", "target of one class"])
def test_consensus_is_not_misled_by_uneven_classes(title):
    assert stress_scores(title) > stress_scores(title, "ncp") - 3


@pytest.mark.parametrize(("setting", "floor"), [("universal", 86), ("open", 87)])
def test_cpr_on_office31(setting, floor):
    result = run(office31(seeds=3), "cpr", setting)
    assert len(result.scores) == 6 and result.mean() >= floor
    assert min(min(task["score"]) for task in result.scores.values()) > 70


@pytest.mark.parametrize(
    ("setting", "sources", "targets"),
    [
        ("universal", [743, 1116, 1077, 1203], [2209, 4021, 4016, 3983]),
        ("open", [1089, 1675, 1785, 1811], [2427, 4365, 4439, 4357]),
    ],
)
def test_office_home_splits_against_the_real_file_lists(setting, sources, targets):
    if not (lists := os.environ.get("PROTOADAPT_LISTS")):
        pytest.skip("set PROTOADAPT_LISTS to a folder with office_home/<Domain>.txt")
    names = catalogue()["office_home_resnet50"].classes
    for domain, *expected in zip(["Art", "Clipart", "Product", "RealWorld"], sources, targets, strict=True):
        lines = [
            line.rsplit(" ", 1)
            for line in Path(lists, "office_home", f"{domain}.txt").read_text().splitlines()
        ]
        labels = [path.split("/")[1] for path, _ in lines]
        assert labels == [names[number] for _, number in lines]
        sides = catalogue()["office_home"].splits[setting].sides(labels)
        assert [np.isin(labels, side).sum() for side in sides] == expected
