"""Answers through the Python API, files and the command, and the accuracy that random ones show."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

import protoadapt
from protoadapt.errors import InputError
from protoadapt.run import RUN_FILES
from protoadapt.run.trust import interval
from tests.support import blobs, labels_in, read_rows, write_classes


def write_side(file, names, each=20, seed=0, noise=0.0):
    features, labels = blobs(names, each, seed)
    features += np.random.default_rng(seed + 9).normal(0, noise, features.shape).astype(np.float32)
    paths = [f"{label}/{row % each}.jpg" for row, label in enumerate(labels)]
    np.savez(file, features=features, labels=labels, paths=paths)


@pytest.fixture
def run(shell):
    """The target has two new classes, gnu and hen."""
    write_side("s.npz", ["ant", "bee", "cat_fish", "dog"])
    write_side("t.npz", ["ant", "bee", "cat_fish", "gnu", "hen"], seed=1)
    return protoadapt.adapt("s.npz", "t.npz")


def labels_of(run, folder):
    return set(run.predictions["label"][run.predictions["path"].str.startswith(folder)])


def said(run):
    return {path: label for path, label, _ in run.answers.itertuples(index=False)}


def files_in(folder):
    return {name: Path(folder, name).read_bytes() for name in RUN_FILES if Path(folder, name).exists()}


def test_a_named_class_takes_its_cluster_and_later_images(run):
    before = run.predictions.copy()
    named = run.answer({"gnu/0.jpg": "Wildebeest"})
    assert (labels_of(named, "gnu"), labels_of(named, "hen")) == ({"Wildebeest"}, {"unknown"})
    assert run.predictions.equals(before) and labels_of(run, "gnu") == {"unknown"}
    assert named.summary.named_classes == ["Wildebeest"] and named.summary.target_counts["Wildebeest"] == 20
    named.save("run")
    later = blobs(["gnu", "ant"], each=2, seed=5)[0]
    for each in (named, protoadapt.load("run"), protoadapt.load("run/model")):
        assert each.predict(later)["label"].tolist() == ["Wildebeest"] * 2 + ["ant"] * 2


def test_an_answer_binds_its_image_and_is_never_scored(run):
    answered = run.answer({"ant/0.jpg": "bee", "bee/0.jpg": "UNKNOWN", "gnu/0.jpg": "Gnu"})
    rows = answered.predictions.set_index("path").loc[["ant/0.jpg", "bee/0.jpg", "gnu/0.jpg"]]
    assert rows["label"].tolist() == ["bee", "unknown", "Gnu"]
    assert set(rows["confidence"]) == {1} and set(rows["answered"]) == {"image"}
    assert (answered.summary.answered, answered.summary.scored) == (3, 97)
    rest = answered.predictions.query("answered == ''").replace({"true_label": {"gnu": "Gnu"}})
    right = rest["label"] == rest["true_label"].replace("hen", "unknown")
    by_class = right.groupby(rest["true_label"]).mean()
    expected = {"known": 100 * by_class.drop("hen").mean(), "unknown": 100 * by_class["hen"]}
    assert answered.summary.scores == pytest.approx(answered.summary.scores | expected, abs=0.01)
    assert answered.predict("t.npz")["true_label"].eq("").sum() == 3


def test_a_group_is_named_or_put_in_a_class(run):
    earlier = run.answer({"gnu/1.jpg": "unknown"})
    group = int(earlier.predictions.set_index("path").loc["gnu/0.jpg", "unknown_group"])
    named = earlier.answer(groups={group: "gnu"})
    assert labels_of(named, "gnu") == {"gnu"} and len(named.summary.groups) == 1
    assert named.answers["answered"].value_counts().to_dict() == {"group": 19, "image": 1}
    in_class = earlier.answer(groups={group: "Dog"})
    assert (in_class.summary.target_counts["dog"], said(in_class)["gnu/1.jpg"]) == (19, "unknown")
    with pytest.raises(InputError, match="no group 9: the run has 2 groups"):
        run.answer(groups={9: "x"})


@pytest.mark.parametrize("method", ["consensus", "ncp"])
def test_no_question_comes_twice_and_they_run_out(run, method):
    run, asked = protoadapt.adapt("s.npz", "t.npz", method=method), []
    while questions := run.questions(40):
        asked += questions
        run = run.answer({path: None if path.startswith("hen") else "unknown" for path in questions})
    assert sorted(asked) == sorted(run.predictions["path"])
    assert run.questions(5, random=True) == [] and run.summary.answered == 80


def test_rounds_saving_and_the_command_make_no_difference(run, shell):
    first, second = {"gnu/0.jpg": "gnu", "ant/3.jpg": "ant"}, {"hen/2.jpg": "dog", "bee/1.jpg": None}
    run.answer(first | second).save("at_once")
    run.answer(first).save("half")
    protoadapt.load("half").answer(second).save("in_rounds")
    shell.succeeds("adapt s.npz t.npz --out command --answers in_rounds/answers.csv")
    assert files_in("at_once") == files_in("in_rounds") == files_in("command")
    assert protoadapt.load("command").questions(7) == run.answer(first | second).questions(7)


def test_withdrawn_answers_leave_the_first_labels(run):
    again = run.answer({"gnu/0.jpg": "gnu", "hen/0.jpg": "ant"}).answer({"gnu/0.jpg": None, "hen/0.jpg": ""})
    assert again.predictions.equals(run.predictions) and again.summary == run.summary


def test_the_changed_rows_of_predictions_are_answers(run, shell):
    run.answer({"hen/0.jpg": "hen"}).save("run")
    table = pd.read_csv("run/predictions.csv", keep_default_na=False)
    table.loc[table["path"] == "gnu/4.jpg", "label"] = "gnu"
    # As a spreadsheet in much of Europe saves it, and sorted.
    table[::-1].to_csv(
        "run/predictions.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )
    edited = Path("run/predictions.csv").read_bytes()
    assert said(run.answer(table)) == {"gnu/4.jpg": "gnu", "hen/0.jpg": "hen"}
    shell.succeeds("adapt s.npz t.npz --out run --overwrite --answers run/predictions.csv")
    assert labels_in("run/answers.csv") == {"gnu/4.jpg": "gnu", "hen/0.jpg": "hen"}
    assert list(labels_in("run/predictions.csv").values()).count("gnu") == 20
    assert Path("run/predictions.kept-1.csv").read_bytes() == edited


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "path,label\ncat_fish/0.jpg,cat_fish\ngnu/1.jpg,unknown\n"),
        ("a.csv", "cat_fish/0.jpg,cat_fish\ngnu/1.jpg,unknown"),
        (
            "a.csv",
            "\ufeffMine\r\n\r\nNo;Answer;File\r\nx; Cat Fish ;cat_fish\\0.JPG\r\n;Unknown;./gnu/1.jpg\r\n",
        ),
        ("a.tsv", "image\tclass\ncat_fish/0.jpg\tcatfish\ngnu/1.jpg\tunknown\ngnu/1.jpg\tunknown\n"),
        ("a.txt", "cat_fish/0.jpg cat fish\ngnu/1.jpg unknown\n"),
    ],
)
def test_a_file_as_people_save_it(run, name, text):
    Path(name).write_bytes(text.encode())
    assert said(run.answer(name)) == {"cat_fish/0.jpg": "cat_fish", "gnu/1.jpg": "unknown"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "path,label\nphotos/3.jpg,ant",
            r"a.csv, line 2: the target has no image 'photos/3.jpg'.*'ant/3.jpg'",
        ),
        (
            "path,label\nant/0.jpg,ant\nant/0.jpg,bee",
            "line 3 says that ant/0.jpg is 'bee', but a.csv, line 2",
        ),
        ("path,note\nant/0.jpg,ant", "needs the columns path and label, but has path, note"),
        ("path,label,confidence\nant/0.jpg,ant,0.9", "nothing shows which rows were changed"),
        ("path,label\nant/0.jpg,ant,red", "line 2 has too many cells"),
        ("ant/0.jpg,ant,red", "line 1 has over two cells"),
        ("path,label\nant/0.jpg," + "x" * 501, "at most 500 letters"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(run, shell, text, cause):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        run.answer("a.csv")
    assert "a.csv" in shell.fails("adapt s.npz t.npz --out run --answers a.csv") and not Path("run").exists()


def test_a_mark_of_no_label_is_no_answer(run, caplog):
    assert said(run.answer({"gnu/0.jpg": "#N/A"})) == {"gnu/0.jpg": ""}
    assert "'#N/A' counts as no answer" in caplog.text


def test_a_likely_typo_is_pointed_out(run, caplog):
    run.answer({"bee/0.jpg": "bees"})
    assert "'bees' is taken for a new class; did you mean 'bee'?" in caplog.text


@pytest.mark.parametrize("name", ["=cmd()", "+1 more", "007", 'a, "b"', "../x", "猫", "none", "# 1"])
def test_any_name_comes_back_from_the_saved_run(run, name):
    run.answer({"gnu/0.jpg": name}).save("run")
    assert said(protoadapt.load("run")) == said(run.answer("run/predictions.csv")) == {"gnu/0.jpg": name}
    assert not any(cell.startswith("=") for row in read_rows("run/predictions.csv") for cell in row.values())


def test_any_path_comes_back_from_the_saved_run(run):
    paths = [
        "# 1.jpg",
        " a.jpg",
        "=b.jpg",
        'c;"d",e.jpg',
        "two\nlines.jpg",
        "f\rg.jpg",
        "path",
        "é/\udcff.jpg",
    ]
    np.savez("t.npz", features=blobs("ab", each=4)[0], paths=paths)
    run = protoadapt.adapt("s.npz", "t.npz")
    (answered := run.answer(dict.fromkeys(run.questions(8), "dog"))).save("run")
    assert said(protoadapt.load("run")) == said(answered) and answered.summary.answered == 8


def test_overwriting_never_loses_answers(run, shell):
    run.answer({"gnu/0.jpg": "gnu"}).save("run")
    protoadapt.load("run").answer({"hen/0.jpg": "hen"}).save("run", overwrite=True)
    assert not list(Path("run").glob("*.kept-*"))
    assert "--answers passes them on" in shell.succeeds("adapt s.npz t.npz --out run --overwrite")
    assert labels_in("run/answers.kept-1.csv") == {"gnu/0.jpg": "gnu", "hen/0.jpg": "hen"}
    assert protoadapt.load("run").summary.answered == 0


def test_a_run_is_answered_with_its_inputs_gone_but_not_with_its_state_damaged(run):
    run.save("run")
    for name in ("s.npz", "t.npz"):
        Path(name).unlink()
    assert labels_of(protoadapt.load("run").answer({"gnu/0.jpg": "gnu"}), "gnu") == {"gnu"}
    Path("run/state/fit.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"state/fit\.npz is damaged"):
        protoadapt.load("run").questions()
    shutil.rmtree("run/state")
    with pytest.raises(InputError, match="run adapt again"):
        protoadapt.load("run").questions()


def test_other_methods_bind_the_image_and_say_so(run, caplog):
    plain = protoadapt.adapt("s.npz", "t.npz", method="ncp")
    answered = plain.answer({"gnu/0.jpg": "gnu", "hen/0.jpg": "unknown"})
    changed = answered.predictions[answered.predictions["label"] != plain.predictions["label"]]
    assert changed["label"].tolist() == ["gnu", "unknown"] and "ncp does not learn" in caplog.text
    answered.save("run")
    assert protoadapt.load("run").summary == answered.summary


def test_images_go_by_their_files_too_and_are_found_when_the_project_moves(
    shell, tiny, tmp_path, monkeypatch
):
    (project := tmp_path / "project").mkdir()
    write_classes(Path("target"), {"yellow": (230, 230, 30)})
    for side in ("source", "target"):
        Path(side).rename(project / side)
    Path("a.csv").write_text(f"project/target/yellow/0.png,yellow\n{project}/target/red/1.png,red\n")
    shell.succeeds("adapt project/source project/target --out project/run --answers a.csv", tiny)
    assert labels_in("project/run/answers.csv") == {"yellow/0.png": "yellow", "red/1.png": "red"}
    moved = project.rename(tmp_path / "moved")
    run = protoadapt.load(moved / "run")
    assert all(Path(file).is_file() for file in [*run.scene.target.images, *run.scene.examples.images])
    later = run.predict("moved/target").set_index("path")
    assert sorted(later.index[later["true_label"] == ""]) == ["red/1.png", "yellow/0.png"]


@given(st.integers(1, 60).flatmap(lambda count: st.tuples(st.integers(0, count), st.just(count))))
def test_the_interval_is_scipys_exact_one(counts):
    assert interval(*counts) == pytest.approx(tuple(binomtest(*counts).proportion_ci(0.9)), abs=1e-9)


@given(st.floats(0.01, 0.999))
def test_the_interval_holds_its_level(truth):
    holds = [low <= truth <= high for low, high in (interval(right, 30) for right in range(31))]
    assert binom.pmf(range(31), 30, truth) @ holds >= 0.9


@pytest.fixture
def noisy(shell):
    write_side("s.npz", ["ant", "bee", "cat"], each=40)
    write_side("t.npz", ["ant", "bee", "cat"], each=100, seed=1, noise=7)
    return protoadapt.adapt("s.npz", "t.npz", allow_unknown=False)


def truly(paths):
    return {path: path.partition("/")[0] for path in paths}


def test_random_answers_are_held_against_a_model_that_has_not_had_them(noisy):
    run = noisy.answer(truly(drawn := noisy.questions(60, random=True)))
    run.save("run")
    found = json.loads(Path("run/summary.json").read_bytes())["accuracy"]
    right = 0
    for fold in (drawn[start::10] for start in range(10)):
        labels = noisy.answer(truly(set(drawn) - set(fold))).predictions.set_index("path")["label"]
        right += sum(labels[path] == label for path, label in truly(fold).items())
    assert (found["answers"], found["estimate"]) == (60, round(100 * right / 60, 1))
    assert found["low"] < found["estimate"] < found["high"] < 90


def test_only_random_answers_count_towards_the_estimate(noisy):
    wrong = noisy.predictions.query("label != true_label")["path"]
    assert len(wrong) > 60 and noisy.answer(truly(wrong)).summary.accuracy is None
    assert noisy.answer(truly(noisy.questions(30))).summary.accuracy is None
    first, second, *drawn = noisy.questions(12, random=True)
    chosen = noisy.answer(truly([second]))  # before its turn
    assert chosen.questions(11, random=True) == [first, *drawn]
    run = chosen.answer(truly(drawn) | {first: None}).answer({second: "cat", drawn[0]: "cat"})
    assert run.summary.accuracy["answers"] == 10
    run.save("run")
    again = protoadapt.adapt("s.npz", "t.npz", allow_unknown=False, answers="run/answers.csv")
    assert again.summary.accuracy == run.summary.accuracy


def test_a_new_fit_forgets_the_answers():
    (source, labels), target = blobs("ab"), blobs("ab", seed=1)[0]
    taught = protoadapt.NCP().fit(source, labels, target).answer({0: "c"})
    assert taught.fit(source, labels, target[12:]).answer({}).transduction_.tolist() == ["b"] * 12


def test_an_unknown_that_is_named_later_was_no_mistake(run):
    drawn = run.questions(30, random=True)
    run = run.answer(
        {path: "unknown" if name in ("gnu", "hen") else name for path, name in truly(drawn).items()}
    )
    group = int(run.predictions.set_index("path").loc["gnu/0.jpg", "unknown_group"])
    others = [path for path in run.members(group) if path not in drawn]
    assert run.summary.accuracy["estimate"] == run.answer(truly(others)).summary.accuracy["estimate"] == 100
