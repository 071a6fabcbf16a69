"""`protoadapt.adapt`, `load` and `extract`, with a tiny backbone."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from PIL import Image

import protoadapt
from protoadapt import InputError
from tests.support import BACKBONE, COLOURS, IMAGE_SIZE, blobs, write_blobs, write_image

TINY = {"backbone": BACKBONE, "weights": "tiny.safetensors", "image_size": IMAGE_SIZE, "device": "cpu"}

pytestmark = pytest.mark.usefixtures("tiny")


def files_in(folder):
    return sorted(Path(folder).rglob("*.png"))


def frame_of(folder):
    return pd.DataFrame({"path": files_in(folder), "label": [file.parent.name for file in files_in(folder)]})


def verdicts(table):
    return table[["label", "confidence"]].to_numpy().tolist()


@pytest.fixture
def run():
    return protoadapt.adapt("source", "target", allow_unknown=False, **TINY)


def test_two_folders_give_a_table_of_labels_and_write_nothing(run):
    of_groups = ["unknown_group", "suggested_name", "nearest_class"]
    assert list(run.predictions) == [
        "path",
        "label",
        "confidence",
        *of_groups,
        "true_label",
        "problem",
        "answered",
        "original_label",
    ]
    assert run.predictions["path"].tolist() == [
        f"{name}/{n}.png" for name in sorted(COLOURS) for n in range(8)
    ]
    assert run.predictions["label"].tolist() == frame_of("target")["label"].tolist()
    assert run.summary.scores["score"] == 100
    assert {path.name for path in Path().iterdir()} == {"source", "target", "tiny.safetensors"}


FORMS = {
    "paths": files_in,
    "strings": lambda folder: np.array(files_in(folder), str),
    "generator": lambda folder: iter(files_in(folder)),
    "series": lambda folder: frame_of(folder)["path"],
    "table": frame_of,
    "other headings": lambda folder: frame_of(folder).set_axis(["File Name", "class"], axis=1).assign(size=1),
    "open images": lambda folder: [Image.open(file) for file in files_in(folder)],
    "pixels": lambda folder: [Image.fromarray(np.array(Image.open(file))) for file in files_in(folder)],
    "table of images": lambda folder: frame_of(folder).assign(image=list(map(Image.open, files_in(folder)))),
    "folders and files": lambda folder: [f"{folder}/blue", *files_in(f"{folder}/green"), f"{folder}/red"],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_images_gives_the_same(run, form):
    given = FORMS[form]
    source = given("source") if form.startswith(("table", "other")) else "source"
    again = protoadapt.adapt(source, given("target"), allow_unknown=False, **TINY)
    assert verdicts(again.predictions) == verdicts(run.predictions)
    assert verdicts(run.predict(given("target"))) == verdicts(run.predict("target"))
    assert np.array_equal(protoadapt.extract(given("target"), **TINY), protoadapt.extract("target", **TINY))
    paths = list(map(str, range(24) if form == "pixels" else files_in("target")))
    assert again.predictions["path"].tolist() == paths


def test_images_in_memory_are_pictured_and_left_as_they_were():
    write_image(Path("big.png")), Image.open("big.png").resize((800, 800)).save("big.jpg")
    images = [Image.open("big.jpg"), *FORMS["pixels"]("target")]
    protoadapt.adapt("source", images, method="ncp", **TINY).save("run")
    assert Path("run/report.html").read_text(encoding="utf-8").count("<img") >= 24
    assert [image.size for image in images[:2]] == [(800, 800), (20, 20)]


def test_an_image_that_was_closed_unread_is_called_so(run):
    with Image.open("target/red/0.png") as image:
        pass
    with pytest.raises(InputError, match=r"0\.png: it was closed"):
        run.predict(image)


def test_labels_line_up_with_the_rows_of_a_filtered_table(run):
    table = frame_of("target").sample(frac=1, random_state=0).iloc[2:]
    for found in (protoadapt.adapt("source", table, method="ncp", **TINY).predictions, run.predict(table)):
        assert (table.assign(found=found["label"]).eval("found == label")).all()


def test_numbers_and_gaps_among_a_tables_labels():
    source = frame_of("source").assign(label=np.repeat([0, 1, 2], 8))
    target = frame_of("target").assign(label=np.repeat([0, np.nan, 2], 8))
    found = protoadapt.adapt(source, target, method="ncp", **TINY)
    assert found.predictions["label"].tolist() == [*"0" * 8, *"1" * 8, *"2" * 8]
    assert (found.summary.scored, found.summary.scores["score"]) == (16, 100)


def test_a_tables_paths_start_from_the_root(run):
    assert run.predict(pd.DataFrame({"path": ["red/0.png"]}), root="target")["label"].tolist() == ["red"]


def test_a_saved_run_loads_as_it_was_and_saves_again_the_same(monkeypatch):
    for side in ("source", "target"):
        Path(side, "red").rename(Path(side, "=1+1"))
        Path(side, "blue").rename(Path(side, "NA"))
    Path("target/empty.jpg").touch()
    run = protoadapt.adapt("source", "target", skip_unreadable=True, **TINY)
    monkeypatch.chdir("source")  # the report is drawn only now, and must still find its images
    run.save("../run")
    monkeypatch.chdir("..")
    assert "<img" in Path("run/report.html").read_text(encoding="utf-8")
    loaded = protoadapt.load("run")
    shutil.copytree("run", "before")
    with pytest.raises(InputError, match="overwrite=True"):
        loaded.save("run")
    loaded.save("run", overwrite=True)
    assert_frame_equal(loaded.predictions, run.predictions)
    assert_frame_equal(loaded.predict("source"), run.predict("source"))
    assert loaded.summary == run.summary
    assert all(
        file.read_bytes() == Path("run", *file.parts[1:]).read_bytes() for file in Path("before").rglob("*.*")
    )


def test_a_loaded_run_keeps_its_labels_when_its_folder_is_replaced(run):
    run.save("run")
    loaded = protoadapt.load("run")
    protoadapt.adapt("source", "target/red", method="ncp", **TINY).save("run", overwrite=True)
    assert_frame_equal(loaded.predictions, run.predictions)


def test_a_model_alone_can_only_predict(run):
    run.save("run")
    alone = protoadapt.load(shutil.move("run/model", "elsewhere"))
    assert alone.predict("target/red/0.png")["label"].tolist() == ["red"]
    with pytest.raises(InputError, match="can only predict"):
        alone.save("copy")


def test_saving_never_writes_over_an_input(run):
    run.save("run")
    again = protoadapt.adapt("run/predictions.csv", "target", root="target", **TINY)
    with pytest.raises(InputError, match="is also an input"):
        again.save("run", overwrite=True)


def test_features_in_memory_stand_in_for_images(run):
    features = protoadapt.extract("target", **TINY)
    assert (features.shape, features.dtype) == ((24, 96), np.float32)
    assert verdicts(run.predict(features)) == verdicts(run.predict("target"))


def test_an_unreadable_image_keeps_its_row_only_on_request():
    images = ["target/red/0.png", "gone.png", "target/blue/0.png"]
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        protoadapt.extract(images, **TINY)
    features = protoadapt.extract(images, skip_unreadable=True, **TINY)
    assert np.isnan(features).any(axis=1).tolist() == [False, True, False]


def test_params_are_keywords_and_warnings_are_shown(caplog):
    write_blobs(Path("s.npz"), "abc")
    run = protoadapt.adapt(
        "s.npz", blobs("a", each=36)[0], method="mncp", k=np.int64(2), iterations="3", seed=4
    )
    assert run.summary.params == {"k": 2, "iterations": 3, "random_state": 4}
    assert "the method has collapsed" in run.summary.warnings[0] and run.summary.warnings[0] in caplog.text


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        ("source", "target", {"imagesize": 64}, r"no param imagesize \(did you mean image_size\?\)"),
        ("source", "target", {"allow_unknown": "perhaps"}, "allow_unknown is 'perhaps'"),
        ("source", "target", {"seed": -1}, "is -1"),
        ("source", [], {}, "no images were given"),
        ("source", None, {}, "there is no target"),
        ("source", np.zeros((9, 9, 3), np.uint8), {}, "Image.fromarray"),
        ({"a.png": "cat"}, "target", {}, "cannot use a dict"),
        ("source", pd.DataFrame({"url": ["a"]}), {}, "names no image.*Its columns are url"),
        ("source", pd.DataFrame({"path": ["a.png", None]}), {}, "row 1: expected the path of an image"),
        ("source", pd.DataFrame({"path": ["a.png"]}), {}, "such as a.png, are not in"),
        (["source/red/0.png", "source/blue/0.png"], "target", {}, "a column called label"),
    ],
)
def test_a_mistake_names_its_cause(source, target, options, message):
    with pytest.raises(InputError, match=message):
        protoadapt.adapt(source, target, **TINY, **options)
