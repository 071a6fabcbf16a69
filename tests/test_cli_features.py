"""The commands on feature files: options, refusals, and what is left on disk."""

import json
from pathlib import Path

import numpy as np
import pytest

from protoadapt.methods import METHODS
from tests.support import BRIEF, blobs, labels_in, read_rows, rotations_of, write_blobs

ADAPT = "adapt s.npz t.npz --out run"


@pytest.fixture(autouse=True)
def features(shell):
    write_blobs(Path("s.npz"), ["ant", "bee", "cat"])
    write_blobs(Path("t.npz"), ["ant", "bee", "cat"], each=6, seed=1)


def saved(name):
    return json.loads(Path("run", name).read_bytes())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("source_each", "target_rows"), [(1, 1), (12, 2)])
def test_tiny_domains_work(shell, method, source_each, target_rows):
    for name, content in (("s.npz", (["ant", "bee"], source_each)), ("t.npz", (["bee"], target_rows, 1))):
        write_blobs(Path(name), *content, rotated_views=rotations_of(blobs(*content)[0]))
    brief = (f"-S {name}={value}" for name, value in BRIEF.get(method, {}).items())
    shell.succeeds(ADAPT, "--method", method, *brief)
    rows = read_rows("run/predictions.csv")
    assert len(rows) == target_rows
    assert all(
        row["label"] in ("ant", "bee", "unknown") and 0 <= float(row["confidence"]) <= 1 for row in rows
    )


def test_classes_go_by_name_not_by_position(shell):
    write_blobs(Path("s.npz"), ["1", "2", "30"])
    features, labels = blobs(["30", "2"], seed=1)
    np.save("t.npy", features)
    np.save("t.labels.npy", labels.astype(int))
    said = shell.succeeds("adapt s.npz t.npy --out run --method ncp")
    assert "accuracy 100.0%" in said and "either not in the target or not recognised there: 1." in said
    assert [row["label"] for row in read_rows("run/predictions.csv")] == labels.tolist()


def test_new_classes_are_unknown_unless_that_is_turned_off(shell):
    write_blobs(Path("s.npz"), "abcdef", each=30)
    write_blobs(Path("t.npz"), "abcdgh", each=30, seed=1)
    shell.succeeds(ADAPT)
    rows = read_rows("run/predictions.csv")
    assert saved("summary.json")["scores"]["score"] > 90
    assert all(bool(row["unknown_group"]) == (row["label"] == "unknown") for row in rows)
    assert "could not answer 'unknown'" in shell.succeeds(ADAPT, "--no-allow-unknown --overwrite")
    assert "unknown" not in labels_in("run/predictions.csv").values()


def test_a_partly_labelled_target_is_scored_where_it_can_be(shell):
    write_blobs(Path("t.npz"), ["ant"], each=4, seed=1, labels=["ant", "bee", "", ""])
    shell.succeeds(ADAPT, "--method ncp")
    summary = saved("summary.json")
    assert (summary["scored"], summary["scores"]["score"], summary["target_counts"]["ant"]) == (2, 50, 4)


def test_params_reach_the_method(shell):
    shell.succeeds(ADAPT, "--method mncp -S k=2 --set iterations=3 --seed 7")
    assert saved("model/model.json")["params"] == {"k": 2, "iterations": 3, "random_state": 7}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method best", "no method 'best'; choose from capls,"),
        ("--method mncp -S kk=2", "no param kk (did you mean k?)"),
        ("--method mncp -S device=cpu", "no param device; choose from k, iterations,"),
        ("--image-size 3", "image_size is 3"),
        ("--precision int8", "precision is 'int8'"),
        ("--method mncp -S k=two", "k is 'two'"),
        ("--method mncp -S k=0", "k must be a whole number"),
        ("-S k", "NAME=VALUE"),
        ("--method mncp --allow-unknown", "mncp never answers"),
        ("--method cpr --no-allow-unknown", "cpr may always answer"),
        ("--device gpu", "device is 'gpu'"),
        ("--weights none.safetensors", "none.safetensors does not exist"),
    ],
)
def test_bad_options_are_refused(shell, options, message):
    assert message in shell.fails(ADAPT, options)


def test_features_that_do_not_fit_together_are_refused(shell):
    write_blobs(Path("narrow.npz"), ["ant"], width=8)
    assert "narrow.npz has 8 dimensions, but s.npz has 16" in shell.fails("adapt s.npz narrow.npz --out run")
    for name, backbone in (("a", "resnet50"), ("b", "resnet101"), ("c", "resnet50.tv_in1k")):
        write_blobs(Path(f"{name}.npz"), ["ant", "bee"], origin=json.dumps({"backbone": backbone}))
    assert "a.npz has backbone resnet50, but b.npz has resnet101" in shell.fails(
        "adapt a.npz b.npz --out run"
    )
    shell.succeeds("adapt a.npz c.npz --out run --method ncp")
    assert "the model has backbone" in shell.fails("predict run b.npz --out a.csv")
    assert "but the model has 16" in shell.fails("predict run narrow.npz --out a.csv")


def test_names_stay_text_in_a_spreadsheet(shell):
    names = ["=1+1", "@home", "-2", 'a,"b"']
    write_blobs(Path("s.npz"), ["a", "b", "c", "d"], each=1, labels=names)
    write_blobs(Path("t.npz"), ["a", "b", "c", "d"], each=1, paths=["=x.jpg", "+y.jpg", "-z.jpg", "é.jpg"])
    shell.succeeds(ADAPT, "--method ncp")
    expected = {"./=x.jpg": "'=1+1", "./+y.jpg": "'@home", "./-z.jpg": "-2", "é.jpg": 'a,"b"'}
    assert labels_in("run/predictions.csv") == expected
