"""Published values, on the real data."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from protoadapt.datasets.catalogue import Part, Source, catalogue
from protoadapt.datasets.feature_files import read_features
from protoadapt.datasets.fetch import fetch
from protoadapt.datasets.obtain import obtain
from protoadapt.evaluation.grid import Grid
from protoadapt.evaluation.tasks import tasks_of
from protoadapt.features.dataset import dataset_features
from protoadapt.features.extract import Extractor
from protoadapt.features.recipe import Recipe
from protoadapt.methods.prototypes import unit
from protoadapt.parallel import Workers

pytestmark = pytest.mark.usefixtures("real_data")


def grid_of(name, seeds=1, domains=None, view_pairs=0):
    dataset = catalogue()[name].limited_to(domains) if domains else catalogue()[name]
    table = dataset_features(obtain(dataset), Recipe(), view_pairs=view_pairs)
    return Grid(dataset, table, range(seeds), Workers(0))


def run(grid, method, setting="closed"):
    return grid.run(method, {}, setting, grid.dataset.splits[setting])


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
    result = run(grid_of("office_caltech10_decaf6", seeds=10, domains=["dslr", "webcam"]), method)
    assert [result.mean(task=task) for task in ("D-W", "W-D")] == pytest.approx(
        [d_to_w, w_to_d], abs=tolerance
    )


def test_the_public_surf_table():
    grid = grid_of("office_caltech10_surf")
    assert round(run(grid, "nn").mean(), 1) == 31.4
    assert run(grid, "jda").mean() == pytest.approx(46.8, abs=1.5)


def test_office_caltech10_has_the_sizes_of_the_papers_table_2():
    domains = obtain(catalogue()["office_caltech10"])
    assert [len(domain.paths) for domain in domains.values()] == [1123, 958, 157, 295]
    assert np.unique(domains["dslr"].labels, return_counts=True)[1].tolist() == [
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
    published = read_features(fetch(office, Part(["dslr"], [file]))).features
    ours = Extractor(Recipe(crop=False)).extract(obtain(office)["dslr"].files()).features
    assert (unit(ours) * unit(published)).sum(axis=1).min() >= 0.999


@pytest.mark.parametrize(
    ("setting", "sources", "targets"),
    [
        ("universal", {1808, 323, 526}, {1967, 332, 564}),
        ("open", {958, 157, 295}, {1967, 332, 564}),
        ("partial", {2817, 498, 795}, {958, 157, 295}),
    ],
)
def test_office31_splits_have_the_standard_sizes(setting, sources, targets):
    grid = grid_of("office31")
    tasks = tasks_of(grid.dataset, grid.table, grid.dataset.splits[setting])
    assert {len(task.source_rows) for task in tasks} == sources
    assert {len(task.target_rows) for task in tasks} == targets


def test_spl_on_office31():
    assert run(grid_of("office31"), "spl").mean() == pytest.approx(
        89.6, abs=1.5
    )  # rounding moves it by tenths


@pytest.mark.parametrize(
    ("setting", "floor"), [("universal", 91), ("open", 92), ("closed", 85), ("partial", 93)]
)
def test_consensus_on_office31(setting, floor):
    assert run(grid_of("office31"), "consensus", setting).mean() >= floor


def test_consensus_finds_two_new_classes_though_half_the_sources_are_absent():
    grid = grid_of("office31")
    split = replace(grid.dataset.splits["universal"], target_only=["pen", "phone"])
    ours, simple = (grid.run(method, {}, "universal", split).mean() for method in ("consensus", "threshold"))
    assert ours > simple - 10


@pytest.mark.parametrize(("setting", "floor"), [("universal", 86), ("open", 87)])
def test_cpr_on_office31(setting, floor):
    """Without amazon, whose views would take longer than all other tests."""
    result = run(grid_of("office31", seeds=3, domains=["dslr", "webcam"], view_pairs=1), "cpr", setting)
    assert result.mean() >= floor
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
