"""Awkward inputs, from the command to the score."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import protoadapt
from tests.support import blobs, labels_in, read_rows, write_blobs

ADAPT = "adapt source target --out run --method ncp"


def summary():
    return json.loads(Path("run/summary.json").read_bytes())


def test_the_terminal_names_the_classes(shell, tiny):
    assert "Classes: blue, green, red.\n" in shell.succeeds(ADAPT, tiny)


def test_an_image_that_the_source_has_is_labelled_but_not_scored(shell, tiny):
    shutil.copy("source/red/0.png", "target/red/copy.png")
    Image.open("source/blue/1.png").save("target/blue/saved again.bmp")
    said = shell.succeeds(ADAPT, tiny)
    assert "2 of the target's 26 images are also in the source, and so left out of the score" in said
    assert "target/blue/saved again.bmp is the same as source/blue/1.png" in summary()["notes"][0]
    unscored = {
        row["path"]: row["label"] for row in read_rows("run/predictions.csv") if not row["true_label"]
    }
    assert (summary()["scored"], unscored) == (24, {"red/copy.png": "red", "blue/saved again.bmp": "blue"})


def test_an_image_in_two_classes_is_named_and_not_scored(shell, tiny):
    for side in ("source", "target"):
        shutil.copy(f"{side}/red/0.png", f"{side}/blue/x.png")
    shutil.copy("target/green/0.png", "target/green/twice.png")
    said = shell.succeeds(ADAPT, tiny)
    assert all(f"{side}/blue/x.png (blue), {side}/red/0.png (red)" in said for side in ("source", "target"))
    assert summary()["scored"] == 24
    assert (protoadapt.load("run").predict("target")["true_label"] != "").sum() == 24


def test_rows_whose_bits_have_one_sum_are_not_the_same(shell):
    np.savez("s.npz", features=np.eye(4)[:2], labels=["a", "b"])
    np.savez("t.npz", features=np.eye(4)[1:], labels=["b", "a", "b"])
    assert protoadapt.adapt("s.npz", "t.npz", method="ncp").predictions["true_label"].tolist() == [
        "",
        "a",
        "b",
    ]


def test_every_command_takes_the_options_that_choose(shell, tiny):
    rows = [
        f"/mnt/{file},{file.stem}.png,{file.parent.name},s{int(file.stem) % 2},{file.parts[0]}\n"
        for file in sorted(Path().glob("*/*/*.png"))
    ]
    Path("all.csv").write_text("photo,mask,colour,site,domain\n" + "".join(rows))
    chosen = "--path-column photo --label-column colour --target-part target"
    assert "--path-column" in shell.fails("adapt all.csv all.csv --out run", tiny)
    said = shell.succeeds("adapt all.csv all.csv --out run --method ncp --source-part source", chosen, tiny)
    assert "Source: 24 images in 3 classes. Target: 24 images, 24 with a label" in said
    shell.succeeds("predict run all.csv --out later.csv", chosen)
    assert labels_in("later.csv") == labels_in("run/predictions.csv")
    assert "24 images" in shell.succeeds("extract all.csv --out t.npz", chosen, tiny)
    Path("moved").mkdir()
    Path("target").rename("moved/target")
    assert "Wrote 24 images" in shell.succeeds("export run --out labelled --root moved")


def test_an_export_is_a_source(shell, tiny):
    shell.succeeds(ADAPT, tiny)
    shell.succeeds("export run --to huggingface --out labelled")
    assert "Classes: blue, green, red." in shell.succeeds(
        "adapt labelled source --out again --method ncp", tiny
    )


@pytest.mark.parametrize(
    "command", ["adapt s.npz t.mat --out again --method ncp", "predict run t.mat --out p.csv"]
)
def test_matlab_columns_with_no_labels_go_by_the_width_of_the_source(shell, command):
    features, labels = blobs("ab", seed=1)
    savemat("t.mat", {"data": features.T})
    protoadapt.adapt(write_blobs(Path("s.npz"), "ab"), features, method="ncp").save("run")
    assert "transposed" in shell.succeeds(command)
    assert list(labels_in("p.csv" if "predict" in command else "again/predictions.csv").values()) == list(
        labels
    )
