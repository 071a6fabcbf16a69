"""Exports, as torchvision and `datasets` load them, and Label Studio's annotations as answers."""

import errno
import io
import json
import re
import shutil
import signal
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import protoadapt
from protoadapt.data.answers import read_answers
from protoadapt.errors import InputError
from protoadapt.run.export.portable_names import distinct_names
from tests.support import BACKBONE, IMAGE_SIZE, blobs, python, read_rows, write_blobs, write_image

ODD_CLASSES = ["../x", "CON", ".", "x" * 300, "x" * 301, "猫", "Co", "CO", "test", "007", "2024-05-01"]
ODD_CLASSES += ["=1+1", "<b>&\"'", "export.csv", "True", "$5 bill", "__MACOSX", "_."]
ODD_FILES = [
    "a/1.png",
    "b/1.png",
    "b/1.PNG",
    "c/test.png",
    "val/train-1.png",
    "d/.hidden.png",
    "=a#[1]%20.png",
]


def save_run(labels: dict[str, str], **options) -> protoadapt.Run:
    """In run/, with these labels for images in target/. It is made from features, which is quick."""
    classes = sorted({*labels.values(), "ant", "bee"} - {"unknown"})
    features = np.eye(len(classes) + 1, dtype=np.float32)
    np.savez("s.npz", features=features[:-1], labels=classes)
    rows = [[*classes, "unknown"].index(label) for label in labels.values()]
    np.savez("t.npz", features=features[rows], paths=list(labels))
    for number, path in enumerate(labels):
        write_image(Path("target", path), seed=number)
    unknown = {path: label for path, label in labels.items() if label == "unknown"}
    protoadapt.adapt("s.npz", "t.npz", method="ncp", answers=unknown, **options).save("run")
    return protoadapt.load("run", root="target")


@pytest.fixture
def run(shell):
    return save_run({"1.png": "ant", "2.png": "ant", "3.png": "bee", "4.png": "unknown"})


@pytest.fixture
def odd_labels(shell):
    labels = dict.fromkeys(ODD_FILES, "CO") | {f"{n}.png": name for n, name in enumerate(ODD_CLASSES)}
    save_run(labels | {"new.png": "unknown"})
    return labels


def contents(folder) -> dict[str, bytes]:
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def label_by_pixels(labels):
    return {Image.open(Path("target", path)).tobytes(): label for path, label in labels.items()}


def load_with_datasets(folder, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets.load_dataset("imagefolder", data_dir=folder, cache_dir="cache")


def test_torchvision_loads_folders_whatever_the_names(shell, odd_labels):
    from torchvision.datasets import ImageFolder

    before = contents(".")
    said = shell.succeeds("export run --root target --out deep/out")
    assert {name: each for name, each in contents(".").items() if not name.startswith("deep/out/")} == before
    assert "Wrote 25 images of 18 classes" in said and "lists: 1 unknown" in said and "'../x' is in" in said
    loaded = ImageFolder("deep/out")
    exact = json.loads(Path("deep/out/export.json").read_bytes())["folders"]
    found = {image.tobytes(): exact[loaded.classes[code]] for image, code in loaded}
    assert found == label_by_pixels(odd_labels)
    assert [exact[name] for name in ("猫", "test", "007")] == ["猫", "test", "007"]
    assert len({name.casefold() for name in contents("deep/out")}) == len(contents("deep/out"))
    for row in read_rows("deep/out/export.csv"):
        assert not any(cell.startswith("=") for cell in row.values())
        copy, original = Path("deep/out", row["path"]), Path("target", row["original"])
        assert copy.read_bytes() == original.read_bytes() and not copy.samefile(original)
        assert row["label"].removeprefix("'") == odd_labels[row["original"].removeprefix("./")]


def test_datasets_loads_the_exact_labels_in_one_split(shell, odd_labels, monkeypatch):
    shell.succeeds("export run --root target --to huggingface --out test/val")
    loaded = load_with_datasets("test/val", monkeypatch)
    names = loaded["train"].features["label"].names
    found = {row["image"].tobytes(): names[row["label"]] for row in loaded["train"]}
    assert list(loaded) == ["train"] and found == label_by_pixels(odd_labels)


@given(st.lists(st.text("aA.-2 /\\:\0é\u0301\udcff", max_size=4) | st.sampled_from(["nul.txt", "猫" * 99])))
def test_names_are_harmless_and_distinct(names):
    found = distinct_names(names)
    assert len({name.casefold() for name in found}) == len(names)
    for name in found:
        assert Path(name).name == name.rstrip(". ").lstrip(".") == name and 0 < len(name.encode()) < 120
        assert not {*"\\:\0"} & {*name} and not name.startswith("nul")


def test_what_would_not_load_is_converted(shell, monkeypatch):
    from torchvision.datasets import ImageFolder

    formats = {
        "a.heic": "HEIF",
        "b.avif": "AVIF",
        "c.gif": "GIF",
        "d.jfif": "JPEG",
        "e.jpg": "HEIF",
        "f.tif": "TIFF",
    }
    run = save_run(dict.fromkeys(formats, "ant"))
    picture = Image.new("RGB", (64, 48), (200, 40, 40))
    for name, kind in formats.items():
        file = Path("target", name)
        pillow_heif.from_pillow(picture).save(file) if kind == "HEIF" else picture.save(file, kind)
    table = run.export("folders")
    assert table["path"].str[4:].tolist() == ["a.jpg", "b.jpg", "c.png", "d.jpg", "e.jpg", "f.tif"]
    assert table["converted"].tolist() == [True, True, True, False, True, False]
    run.export("hub", "huggingface")
    rows = load_with_datasets("hub", monkeypatch)["train"]
    images = [image for image, _ in ImageFolder("folders")] + list(rows["image"])
    assert len(images) == 12 and np.allclose(images, np.array(picture), atol=6)
    assert run.export("studio", "label-studio")["path"].iloc[-1] == "images/f.png"


def test_doubtful_images_are_left_out_but_edited_labels_count(shell):
    write_blobs(Path("s.npz"), ["ant", "bee", "cow"])
    features, _ = blobs(["ant", "bee"], each=2, seed=1)
    features[1] = features[3] = (features[0] + features[2]) / 2
    paths = [write_image(Path(f"{number}.png"), seed=number).name for number in range(4)]
    np.savez("t.npz", features=features, paths=paths)
    shell.succeeds("adapt s.npz t.npz --out run --method ncp")
    table = pd.read_csv("run/predictions.csv")
    table.loc[3, "label"] = "wasp"
    table.to_csv("run/predictions.csv", index=False)
    options = f"run --root . --min-confidence {table['confidence'][[0, 2]].min()}"
    said = shell.succeeds("export", options, "--out out")
    assert "1 below confidence" in said and "no exported image is of 1 class: cow" in said
    assert sorted(map(str, Path("out").glob("*/"))) == ["out/ant", "out/bee", "out/wasp"]
    assert [row["path"] for row in read_rows("out/left_out.csv")] == ["1.png"]
    shell.succeeds("export", options, "--out studio --to label-studio")
    assert [len(task["predictions"]) for task in json.loads(Path("studio/tasks.json").read_bytes())] == [
        1,
        0,
        1,
        1,
    ]


def test_images_in_memory_repeated_or_unreadable(tiny):
    red, blue = Path("target/red/0.png"), Path("target/blue/0.png")
    target = [red, red, blue.read_bytes(), Image.open(io.BytesIO(red.read_bytes())), b"text"]
    backbone = {"backbone": BACKBONE, "weights": "tiny.safetensors", "image_size": IMAGE_SIZE}
    run = protoadapt.adapt("source", target, method="ncp", skip_unreadable=True, **backbone)
    assert run.export("out")["path"].tolist() == ["red/0.png", "blue/2.png", "red/3.png"]
    assert read_rows("out/left_out.csv")[0]["reason"] == "unreadable"
    assert Image.open("out/red/3.png").tobytes() == Image.open(red).tobytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out out", "--root"),
        ("--out out --root elsewhere", "cannot find 3 images of the run: .*elsewhere/1.png"),
        ("--out out --root target --to folder", "did you mean folders"),
        ("--out out --root target --min-confidence 80", "from 0 to 1"),
        ("--out s.npz --root target --overwrite", "is a file"),
        ("--out s.npz/out --root target", "cannot write"),
        ("--out run --root target --overwrite", "is not an export"),
        ("--out target --root target --overwrite", "is not an export"),
        ("--out . --root target --overwrite", "current folder"),
    ],
)
def test_mistakes_write_nothing(run, shell, options, message):
    before = contents(".")
    assert re.search(message, shell.fails("export run", options))
    assert contents(".") == before and not Path("out").exists()


def test_a_damaged_original_is_named(run):
    Path("target/3.png").write_text("text")
    with pytest.raises(InputError, match=r"target/3\.png: it is not an image"):
        run.export("out")
    assert not [*Path().glob("out"), *Path().glob(".*")]


def test_overwrite_replaces_only_an_untouched_export(run):
    Path("out").mkdir()
    run.export("out")
    with pytest.raises(InputError, match="--overwrite"):
        run.export("out")
    for name in ("out/notes.txt", "out/bee/1.png", "out/ant/1.png", "out/export.csv"):
        shutil.copytree("out", "copy")
        Path(name).write_text("mine")
        with pytest.raises(InputError, match=f"added or changed: {name[4:]};"):
            run.export("out", overwrite=True)
        assert Path(name).read_text() == "mine"
        shutil.rmtree("out")
        Path("copy").rename("out")
    Path("out/ant/.DS_Store").touch()
    run.export("out", "huggingface", overwrite=True)
    assert [folder.name for folder in Path("out").glob("*/")] == ["train"]


@pytest.mark.parametrize("sources", ["first", "source first", "first/export.csv"])
def test_the_inputs_are_safe_even_if_one_is_an_export(shell, tiny, monkeypatch, sources):
    shell.succeeds("adapt source target --out run --method ncp", tiny)
    shell.succeeds("export run --out first")
    shell.succeeds("adapt", sources, "target --out run --overwrite --method ncp", tiny)
    Path("link").symlink_to("target")
    before = contents(".")
    monkeypatch.chdir("run")  # where the inputs' names mean nothing
    for out in ["first", "target/out", "link/red/out", *["first/out"] * (not sources.endswith(".csv"))]:
        assert "the run's input" in shell.fails(f"export . --overwrite --out ../{out}")
    assert contents("..") == before
    shell.succeeds("export . --out within")
    Path("../target").rename("../moved")
    assert "the run's input" in shell.fails("export . --root ../moved --out ../moved/out")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize(
    "step", ["protoadapt.run.export.loadable_file", "protoadapt.run.export.write_record"]
)
def test_an_interrupted_export_leaves_what_was_there(run, monkeypatch, step, fault):
    def fail(*_, **__):
        raise fault

    run.export("out")
    before = contents(".")
    monkeypatch.setattr(step, fail)
    for out in ("out", "new"):
        with pytest.raises((KeyboardInterrupt, InputError)):
            run.export(out, "huggingface", overwrite=True)
    assert contents(".") == before and not [*Path().glob("new"), *Path().glob(".*")]


KILLED_BETWEEN_RENAMES = """
import os, pathlib, protoadapt
rename = pathlib.Path.rename
pathlib.Path.rename = lambda old, new: os.kill(os.getpid(), 9) if old.name == "new" else rename(old, new)
protoadapt.load("run", root="target").export("out", "label-studio", overwrite=True)
"""


def test_after_a_kill_the_next_export_puts_the_earlier_one_back(run):
    run.export("out")
    before = contents(".")
    assert python(KILLED_BETWEEN_RENAMES).returncode == -signal.SIGKILL and not Path("out").exists()
    with pytest.raises(InputError, match="holds an export"):
        run.export("out")
    assert contents(".") == before


def annotation(*choices, **fields):
    result = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": choices}}
    return {"result": [result], "was_cancelled": False} | fields


def test_label_studio_tasks_fit_their_config_and_come_back(shell, odd_labels):
    shell.succeeds("export run --root target --to label-studio --out out")
    config, tasks = ElementTree.parse("out/config.xml"), json.loads(Path("out/tasks.json").read_bytes())
    offered = [choice.get("value") for choice in config.iter("Choice")]
    assert config.find("Image").get("value") == "$image" and "$" not in "".join(offered)
    for task in tasks:
        start, _, file = task["data"]["image"].partition("=")
        assert start == "/data/local-files/?d" and not {*"#&+ "} & {*file}
        assert Path("out", unquote(file)).read_bytes() == Path("target", task["data"]["path"]).read_bytes()
        (result,) = task["predictions"][0]["result"]
        assert (
            result["from_name"] == config.find("Choices").get("name")
            and result["value"]["choices"][0] in offered
        )
        task["annotations"] = [{"result": [result]}]
    Path("back.json").write_text(json.dumps(tasks))
    answers = protoadapt.load("run").answer("back.json").answers
    assert dict(zip(answers["path"], answers["label"], strict=True)) == odd_labels | {"new.png": "unknown"}


def write_tasks(*annotations):
    tasks = [
        {
            "id": n,
            "data": {"image": "/x", "path": f"{n}.png"},
            "annotations": each,
            "predictions": [annotation("ant")],
        }
        for n, each in enumerate(annotations, 1)
    ]
    Path("back.json").write_text(json.dumps(tasks))


def test_only_annotations_are_answers(run, shell):
    cancelled = annotation("ant", was_cancelled=True)
    write_tasks([annotation("bee"), annotation("bee"), cancelled], [], [cancelled], [{"result": []}])
    shell.succeeds("adapt s.npz t.npz --out again --method ncp --answers back.json")
    assert [(row["path"], row["label"]) for row in read_rows("again/answers.csv")] == [("1.png", "bee")]
    write_tasks([annotation("bee", id=7), annotation("ant", id=8)])
    with pytest.raises(
        InputError, match=r"task 1, annotation 8 says that 1.png is 'ant', but .* 7 says 'bee'"
    ):
        run.answer("back.json")
    write_tasks([annotation("ant", "bee")])
    with pytest.raises(InputError, match="several choices"):
        run.answer("back.json")


def test_json_min_and_csv(shell):
    rows = [
        {"id": 1, "image": "/x", "path": "1.png", "label": "007", "annotator": 1, "annotation_id": 5},
        {"id": 2, "image": "/x", "path": "2.png", "annotator": "", "annotation_id": ""},
        {
            "id": 3,
            "image": "/data/local-files/?d=a%20b.png",
            "label": "bee",
            "annotator": 1,
            "annotation_id": 6,
        },
    ]
    Path("min.json").write_text(json.dumps(rows))
    pd.DataFrame(rows).to_csv("min.csv", index=False)
    for file in ("min.json", "min.csv"):
        found = [(entry.path, entry.answer.label) for entry in read_answers(file)]
        assert found == [("1.png", "007"), ("a b.png", "bee")]


@pytest.mark.parametrize(
    "text", ["", "[1]", '{"1.png": "ant"}', '[{"data": {"path": "a"}, "annotations": [1]}]']
)
def test_other_json_is_refused(shell, text):
    Path("other.json").write_text(text)
    with pytest.raises(InputError, match=r"other\.json is not"):
        read_answers("other.json")
