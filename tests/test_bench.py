"""A user's own benchmark and method, through the stages, called in this process."""

import json
import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import protoadapt
from protoadapt import hashing, own_methods
from protoadapt.data.tasks import Split
from protoadapt.errors import InputError
from protoadapt.stages import (
    METHOD_STAGES,
    adapt,
    check,
    evaluate,
    extract,
    manifest,
    survey,
    tabulate,
    track,
)
from protoadapt.tracking import tracker
from tests.support import (
    BACKBONE,
    CHECKOUT,
    COLOURS,
    blobs,
    declare,
    read_rows,
    run_stages,
    write_blobs,
    write_classes,
)

PAGE = (CHECKOUT / "docs/extending.md").read_text(encoding="utf-8")
MEDIANS = textwrap.dedent(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
WORST = """
import numpy as np
class Worst:
    def __init__(self, shift: Absent = 1, method=abs, limit=float("inf"), weights=np.ones(2), **others):
        assert others.get("nested", {"rate": 1e-5}) == {"rate": 1e-5}
        self.shift = shift
    def fit(self, X, y, Xt): self.count = len(Xt)
    def predict(self, X): return np.full(self.count, self.shift)
class Sorted(Worst):
    def predict(self, X): return np.arange(len(X)) * 5 // len(X)
"""


@pytest.fixture(autouse=True)
def new_process(shell, monkeypatch):
    """Forgets the user's modules, as each stage does."""

    def forget():
        for name in ("mine", "worst", "helper"):
            sys.modules.pop(name, None)
        for cached in (own_methods._own_class, hashing.code_fingerprint):
            cached.cache_clear()

    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield forget
    forget()


@pytest.fixture
def files():
    """Three domains of features. Only `Art` has the class f."""
    Path("set").mkdir()
    for seed, (domain, classes) in enumerate(
        {"Art": "abcdef", "clip art": "abcde", "photo": "abcde"}.items()
    ):
        write_blobs(Path("set", f"{domain}.npz"), classes, seed=seed)
    return {"root": "set"}


def run(block, **changes):
    params = declare({}, **{"datasets": ["b"], "benchmarks": {"b": block}, "weights": {}} | changes)
    survey.main(params)
    check.main(params)
    manifest.main(params, "download", "b")
    extract.main(params, "b")
    for stage in METHOD_STAGES:
        adapt.main(params, stage, "b")
    evaluate.main(params)
    return params


def text(name):
    return Path("metrics/benchmarks", name).read_text(encoding="utf-8")


def test_every_ordered_task_and_every_method_is_in_one_table(files):
    Path("mine.py").write_text(MEDIANS)
    Path("worst.py").write_text(WORST)
    methods = ["mncp", "mine:Medians", "worst:Worst", "sklearn.linear_model:RidgeClassifier"]
    params = run(files, methods=methods, Medians={"quantile": "4e-1"}, Worst={"nested": {"rate": "1e-05"}})
    rows = read_rows("metrics/benchmarks/b_closed.csv")
    tasks = ["Art-clip_art", "Art-photo", "clip_art-Art", "clip_art-photo", "photo-Art", "photo-clip_art"]
    assert list(rows[0])[:8] == ["method", *tasks, "Avg"]
    # Worst gives one label to all, in five classes of one size.
    assert [(row["method"], row["Avg"], row["Avg_std"], "Avg best" in row["notes"]) for row in rows] == [
        ("mNCP", "100.00", "0.00", True),
        ("Medians (quantile=0.4)", "100.00", "", True),
        ("Worst (nested={'rate': 1e-05})", "20.00", "", False),
        ("RidgeClassifier", "100.00", "0.00", True),
    ]
    assert r"mNCP & \textbf{100.00 $\pm$ 0.00} &" in text("b_closed.tex")
    assert ") | 20.00 |" in text("b_closed.md") and "| **100.00** |" in text("b_closed.md")
    tabulate.main(params, "html")
    page = Path("metrics/tables/html/report.html").read_text(encoding="utf-8")
    assert "<b>100.00</b>" in page
    assert not re.search("paper|published<", page + text("b_closed.tex") + text("b_closed.md"))
    track.main(params)
    with tracker() as mlflow:
        (found,) = mlflow.client.search_runs([mlflow.experiment], "params.method = 'worst:Worst'")
    assert found.data.metrics["score_by_task/clip_art-Art"] == 20


def test_an_edit_of_a_method_or_of_what_it_imports_redoes_it_alone(files, fits_made, new_process):
    def changed_by(file, line):
        before = {each.stem: each.read_bytes() for each in Path("data/survey").iterdir()}
        Path(file).write_text(Path(file).read_text() + line)
        fits_made.clear()
        new_process()
        run(files, methods=["ncp", "mine:Medians", "worst:Worst"])
        return {each.stem for each in Path("data/survey").iterdir() if each.read_bytes() != before[each.stem]}

    Path("mine.py").write_text("import sys; sys.path.append('cloned'); import helper\n" + MEDIANS)
    Path("cloned").mkdir()
    Path("worst.py").write_text(WORST)
    Path("cloned/helper.py").touch()
    run(files, methods=["ncp", "mine:Medians", "worst:Worst"])
    for file in ("mine.py", "cloned/helper.py"):
        assert changed_by(file, "EDITED = 1\n") == {"own_methods", "study", "all"}
        assert len(fits_made) == 6


def test_a_target_gives_nothing_away_by_its_order(files):
    Path("worst.py").write_text(WORST)
    run(files, methods=["worst:Sorted"])
    assert float(read_rows("metrics/benchmarks/b_closed.csv")[0]["Avg"]) < 35


def test_one_direction_of_joined_files_with_classes_that_only_its_target_has(files, caplog):
    write_blobs(Path("more.npz"), ["G g"], seed=5)
    block = {"domains": {"s": "set/photo.npz", "t": ["set/Art.npz", "more.npz"]}, "tasks": [["s", "t"]]}
    splits = {"b": {"open": {"shared": 5, "target_only": ["f", "g_g"]}}}
    run(block, methods=["threshold", "ros"], settings=["open", "partial"], splits=splits)
    (result,) = json.loads(Path("data/results/b/baselines.json").read_bytes())
    assert result["classes"] == {"s-t": [list("abcde"), [], ["G g", "f"]]}
    assert "ros is left out for b" in caplog.text and "does not run in the partial setting" in caplog.text


def test_splits_by_name_by_count_and_at_random(files):
    splits = {
        "partial": {"shared": 2, "source_only": 1},
        "open": {"shared": ["e", "b"], "target_only": ["a"]},
        "universal": {"shared": 2, "source_only": 1, "target_only": 2, "seed": 1},
    }
    run(files, methods=["threshold"], settings=list(splits), splits={"b": splits})
    results = json.loads(Path("data/results/b/baselines.json").read_bytes())
    partial, named, drawn = (each["classes"]["Art-photo"] for each in results)
    assert (partial, named) == ([["a", "b"], ["c"], []], [["b", "e"], [], ["a"]])
    assert list(map(len, drawn)) == [2, 1, 2] and drawn != [["a", "b"], ["c"], ["d", "e"]]
    assert "H-score" in text("b_universal.tex") and "2/1/2" in text("b_universal.tex")


@given(st.lists(st.text(min_size=1), min_size=6, max_size=12, unique=True), st.integers(0, 99))
def test_a_random_split_has_its_counts_whatever_the_order(classes, seed):
    source, target = Split(3, 1, 2, seed).sides(classes)
    assert (source, target) == Split(3, 1, 2, seed).sides(classes[::-1])
    assert [len(set(source) & set(target)), len(source), len(target)] == [3, 4, 5]


def test_folders_and_lists_give_the_same_scores_for_each_backbone(tiny, tiny_siglip):
    write_classes(Path("set/day"), each=4)
    write_classes(Path("set/dusk"), {name.title(): colour for name, colour in COLOURS.items()}, 4, 100)
    Path("set/notes").mkdir()
    for domain in ("day", "dusk"):
        images = sorted(Path("set", domain).glob("*/*"))
        lines = (f"{image.relative_to('set')} {number // 4}\n" for number, image in enumerate(images))
        Path(f"{domain}.txt").write_text("".join(lines))
    both = {"backbone": [BACKBONE, str(tiny_siglip)], "weights": {BACKBONE: "tiny.safetensors"}}
    tables = []
    for block in ({"root": "set"}, {"root": "set", "domains": {"day": "day.txt", "dusk": "dusk.txt"}}):
        run(block, methods=["ncp", "nn"], **both)
        tables.append(read_rows("metrics/benchmarks/b_closed.csv"))
    assert tables[0] == tables[1]
    assert [(row["method"].split()[0], row["backbone"]) for row in tables[0]] == [
        (method, backbone) for method in ("NCP", "NN") for backbone in (BACKBONE, tiny_siglip.name)
    ]
    assert min(float(row["Avg"]) for row in tables[0]) > 90
    assert f"nn@{BACKBONE}" in json.loads(Path("metrics/summary.json").read_bytes())["b"]["closed"]


def test_own_data_gets_a_run_for_each_backbone_which_loads_only_if_trusted(tiny, new_process, monkeypatch):
    Path("mine.py").write_text(MEDIANS)
    weights = dict.fromkeys([BACKBONE, f"{BACKBONE}.r160_in1k"], "tiny.safetensors")
    own = {"shop": {"source": "source", "target": "target"}}
    methods = ["mine:Medians", "sklearn.svm:SVC"]
    run_stages(declare(own, methods=methods, backbone=list(weights), weights=weights))
    folders = sorted(each for each in Path("data/predictions/shop").iterdir() if each.is_dir())
    assert [each.name for each in folders] == [f"closed-mine_Medians@{backbone}" for backbone in weights]
    new_process()
    with pytest.raises(InputError, match="would run its module's code"):
        protoadapt.load(folders[0])
    assert "mine" not in sys.modules
    monkeypatch.setenv("PROTOADAPT_OWN_METHOD", "mine:Medians")
    later = protoadapt.load(folders[0]).predict("target")
    assert later["label"].tolist() == later["true_label"].tolist()
    with pytest.raises(InputError, match="runs only on benchmarks"):
        protoadapt.adapt("source", "target", method="sklearn.svm:SVC")


@pytest.mark.parametrize(
    ("block", "changes", "message"),
    [
        ("{root: absent}", "{}", "benchmarks.b: absent does not exist"),
        ("{}", "{}", "needs a root"),
        ("{root: classes}", "{}", "benchmarks.b: classes/blue has no labels"),
        ("{domains: {a: set/Art.npz}}", "{}", r"it has 1 domain \(a\)"),
        ("{domains: {a: set/Art.npz, b: set/../set/Art.npz}}", "{}", "the same as another"),
        ("{domains: {a-b: set/Art.npz, a b: set/photo.npz}}", "{}", "differ only in punctuation"),
        ("{domains: {a: set/Art.npz, b: other.npz}}", "{}", "task a-b: its domains share fewer than two"),
        ("{domains: {a: 0.npz, b: 1.npz}}", "{}", "a numbers its classes from 0, but b from 1"),
        ("{root: set, tasks: [[Art, art]]}", "{}", "tasks has 'art'"),
        ("{root: data/features}", "{}", "where the pipeline writes"),
        ("{root: metrics/benchmarks}", "{}", "DVC deletes it"),
        ("{root: set}", "domains: {b: [Art, fotos]}", "did you mean photo"),
        ("{root: set}", "splits: {b: {closed: {shared: [a, f]}}}", "names 'f', which clip art lacks"),
        ("{root: set}", "splits: {b: {closed: {shared: 6}}}", "needs 6 classes, but there are 5"),
        ("{root: set}", "methods: [Medians]", "module:Class"),
        ("{root: set}", "methods: ['mien:Medians']", "there is no mien.py"),
        ("{root: set}", "methods: ['mine.py:Medians']", "leave out .py"),
        ("{root: set}", "methods: ['mine:Median']", "did you mean Medians"),
        ("{root: set}", "methods: ['pathlib:Path']", "is no method"),
        ("{root: set}", "{methods: ['mine:Medians'], Median: {quantile: 1}}", "did you mean Medians"),
        ("{root: set}", "{methods: ['mine:Medians'], medians: {quantile: 1}}", "did you mean Medians"),
        ("{root: set}", "{methods: ['mine:Medians'], Medians: {q: 1}}", "no param Medians.q"),
        ("{root: set}", "{methods: ['worst:Worst'], Worst: {shift: -1.5}}", "class codes"),
        ("{root: set}", "{methods: [cpr], CPR: {lam: 1}}", "did you mean cpr"),
    ],
)
def test_a_mistake_is_named(files, block, changes, message):
    Path("mine.py").write_text(MEDIANS)
    Path("worst.py").write_text(WORST)
    write_classes(Path("classes"), each=1)
    for name, classes in {"other": "axy", "0": "012", "1": "123"}.items():
        write_blobs(Path(f"{name}.npz"), classes)
    with pytest.raises(InputError, match=message):
        run(yaml.safe_load(block), **yaml.safe_load(changes))


def test_a_block_may_outlast_its_method_and_two_classes_may_share_a_name(files):
    Path("mine.py").write_text(MEDIANS)
    Path("helper.py").write_text(MEDIANS)
    run(files, methods=["ncp"], Medians={"quantile": 0.1})
    run(files, methods=["mine:Medians", "helper:Medians"], **{"helper:Medians": {"quantile": 0.1}})
    names = [row["method"] for row in read_rows("metrics/benchmarks/b_closed.csv")]
    assert names == ["mine:Medians", "helper:Medians (quantile=0.1)"]


def test_the_manuals_method_works_from_python():
    Path("mine.py").write_text(MEDIANS)
    write_blobs(Path("s.npz"), "abc")
    target, truth = blobs("abc", seed=1)
    assert np.array_equal(
        protoadapt.adapt("s.npz", target, method="mine:Medians").predictions["label"], truth
    )
