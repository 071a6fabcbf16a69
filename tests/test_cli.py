"""The commands on images, with a tiny backbone."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import protoadapt
from tests.support import (
    CHECKOUT,
    COLOURS,
    labels_in,
    python,
    read_rows,
    touch,
    write_classes,
    write_image,
    write_weights,
)


def results(run):
    return {row["path"]: (row["label"], row["confidence"]) for row in read_rows(f"{run}/predictions.csv")}


def test_adapt_then_predict(shell, tiny):
    said = shell.succeeds("adapt source target --out run --no-allow-unknown", tiny)
    assert "Source: 24 images in 3 classes" in said and "accuracy 100.0%" in said
    rows = read_rows("run/predictions.csv")
    assert list(rows[0])[:3] == ["path", "label", "confidence"]
    assert [row["path"] for row in rows] == [f"{name}/{n}.png" for name in sorted(COLOURS) for n in range(8)]
    assert all(row["label"] == row["true_label"] and 0 <= float(row["confidence"]) <= 1 for row in rows)

    Path("tiny.safetensors").unlink()  # the model carries its own
    shutil.move("run", "moved")
    write_classes(Path("new"), each=1, first_seed=500)
    assert "accuracy 100.0%" in shell.succeeds("predict moved new --out new.csv")
    assert labels_in("new.csv") == {f"{name}/0.png": name for name in COLOURS}
    shell.succeeds("predict moved new/red/0.png new/blue --out two.csv")
    assert labels_in("two.csv") == {"new/red/0.png": "red", "new/blue/0.png": "blue"}


@pytest.mark.parametrize("method", ["consensus", "mncp", "cpr -S steps=20 -S warmup=10"])
def test_target_labels_and_names_change_nothing(shell, tiny, method):
    files = sorted(Path("target").rglob("*.png"))
    random.Random(0).shuffle(files)
    Path("flat").mkdir()
    for number, file in enumerate(files):
        shutil.copy(file, f"flat/{number}.png")
    shell.succeeds("adapt source target --out labelled --method", method, tiny)
    assert "unlabelled" in shell.succeeds("adapt source flat --out unlabelled --method", method, tiny)
    labelled, unlabelled = results("labelled"), results("unlabelled")
    for number, file in enumerate(files):
        assert unlabelled[f"{number}.png"] == labelled[file.relative_to("target").as_posix()]


def test_every_kind_of_source_gives_the_same(shell, tiny):
    shell.succeeds("adapt source target --method mncp --out clean", tiny)
    files = sorted(Path("source").rglob("*.png"), reverse=True)
    Path("list.csv").write_text("".join(f"{file};{file.parent.name}\n" for file in files))
    shutil.copytree("source", "messy/images")
    touch(Path("messy"), ".DS_Store", "README.txt", "__MACOSX/images/red/._0.png", "images/red/Thumbs.db")
    for name, half in (("one", files[::2]), ("two", files[1::2])):
        Path(f"{name}.txt").write_text("".join(f"{file} {file.parent.name}\n" for file in half))
    shell.succeeds("extract one.txt --out one.npz", tiny)
    for sources in ("list.csv", "messy", "one.txt two.txt", "two.txt one.npz"):
        shell.succeeds("adapt", sources, "target --method mncp --out run --overwrite", tiny)
        assert results("run") == results("clean"), sources


def test_extracted_features_stand_in_for_images(shell, tiny):
    for name in ("source", "target"):
        shell.succeeds(f"extract {name} --out {name}.npz", tiny)
    with np.load("target.npz") as arrays:
        assert len(arrays["features"]) == 24
        assert (arrays["paths"][0], arrays["labels"][0]) == ("blue/0.png", "blue")
    shell.succeeds("adapt source target --out images", tiny)
    shell.succeeds("adapt source.npz target.npz --out features")
    shell.succeeds("adapt source.npz target --out mixed --weights tiny.safetensors --device cpu")
    assert results("images") == results("features") == results("mixed")
    shell.succeeds("predict features target --out again.csv --weights tiny.safetensors")
    assert len(read_rows("again.csv")) == 24


def test_features_from_another_backbone_are_refused(shell, tiny):
    shell.succeeds("extract source --out source.npz", tiny)
    write_weights(Path("other.safetensors"), seed=1)
    command = "adapt source.npz target --out run"
    assert "source.npz has weights" in shell.fails(command, "--weights other.safetensors")
    assert "different backbones" in shell.fails(command, "--backbone resnet50")
    assert "image_size 64" in shell.fails(command, "--image-size 64")
    shell.succeeds(command, tiny)
    assert "the model has weights" in shell.fails(
        "predict run target --out a.csv --weights other.safetensors"
    )


def test_foreign_features_need_a_backbone_of_their_width(shell, tiny):
    np.savez("foreign.npz", features=np.eye(2), labels=["red", "blue"])
    assert "name that backbone" in shell.fails("adapt foreign.npz target --out run")
    assert "but foreign.npz has 2" in shell.fails("adapt foreign.npz target --out run", tiny)


def test_unreadable_images_are_all_listed_and_cost_no_work(shell, tiny, computed):
    Path("source/red/empty.jpg").touch()
    Path("target/red/cut.png").write_bytes(Path("target/red/0.png").read_bytes()[:200])
    Path("target/gone.png").symlink_to("nowhere")
    bad = ["source/red/empty.jpg", "target/red/cut.png", "target/gone.png"]
    message = shell.fails("adapt source target --out run", tiny)
    assert all(name in message for name in bad) and "--skip-unreadable" in message
    assert not Path("run").exists()

    assert len(computed) == 48
    shell.succeeds("adapt source target --out run --skip-unreadable", tiny)
    rows = read_rows("run/predictions.csv")
    assert (len(rows), len(computed)) == (26, 48)
    unlabelled = {row["path"]: row["problem"] for row in rows if not row["label"]}
    assert unlabelled.keys() == {"red/cut.png", "gone.png"} and all(unlabelled.values())
    assert all(name in Path("run/report.html").read_text(encoding="utf-8") for name in bad)

    assert "cut.png" in shell.fails("predict run target --out a.csv")
    assert "cut.png" in shell.fails("extract target --out a.npz", tiny)
    assert "24 images" in shell.succeeds("extract target --out a.npz --skip-unreadable", tiny)


def test_skipping_cannot_leave_too_little(shell, tiny):
    touch(Path(), "broken/a.jpg", "half/blue/a.jpg")
    shutil.copytree("source/red", "half/red")
    assert "leaves none" in shell.fails("adapt source broken --out run --skip-unreadable", tiny)
    assert "only one source class" in shell.fails("adapt half target --out run --skip-unreadable", tiny)


def test_one_image_a_class_and_duplicates_work(shell, tiny):
    write_classes(Path("few"), each=1)
    for name in "abc":
        write_image(Path(f"same/{name}.png"), COLOURS["red"], seed=9)
    assert "too few" in shell.succeeds("adapt few same --out run --method mncp", tiny)
    assert labels_in("run/predictions.csv") == {"a.png": "red", "b.png": "red", "c.png": "red"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_valid_text(shell, tiny):
    Path("source/red").rename("source/r\udce9d")
    Path("target/red/0.png").rename("target/caf\udce9\r\n.png")
    shell.succeeds("adapt source target --out run --method ncp", tiny)
    assert labels_in("run/predictions.csv")["caf\\udce9\\r\n.png"] == "r\\udce9d"


@pytest.mark.slow
def test_two_runs_share_the_cache(shell, tiny, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    command = [sys.executable, "-m", "protoadapt", "extract", "source", *tiny.split(), "--out"]
    runs = [subprocess.Popen([*command, name]) for name in ("a.npz", "b.npz")]
    assert [run.wait() for run in runs] == [0, 0]
    assert np.array_equal(np.load("a.npz")["features"], np.load("b.npz")["features"])


def test_help_loads_nothing_heavy():
    script = (
        "import json, sys; from protoadapt.cli import app; app(['adapt', '--help'], standalone_mode=False); "
        "print(json.dumps(list(sys.modules)))"
    )
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=CHECKOUT, capture_output=True, text=True
    ).stdout
    assert "--out" in output
    assert not {"numpy", "torch", "sklearn", "mlflow", "transformers"} & set(
        json.loads(output.splitlines()[-1])
    )


def test_version(shell):
    assert shell.succeeds("--version") == f"protoadapt {protoadapt.__version__}\n"
    assert f"## {protoadapt.__version__}\n" in (CHECKOUT / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_cached_images_need_no_backbone(library, shell, tiny, request):
    """Nor does an unreadable image, or one alone."""
    if library == "transformers":
        tiny = f"--backbone {request.getfixturevalue('tiny_siglip')} --device cpu"
    Path("target/empty.jpg").touch()
    commands = [
        f"adapt source target --out run --skip-unreadable --overwrite {tiny}",
        f"extract source --out a.npz --overwrite {tiny}",
        "predict run source --out a.csv --overwrite --device cpu",
        "predict run source/red/0.png --out a.csv --overwrite --device cpu",
    ]
    shell.succeeds(commands[0])
    before = results("run")
    script = (
        "HEAVY = {'torch', 'timm', 'transformers'}; "
        "import sys; from protoadapt.cli import app; [app(each.split(), standalone_mode=False) "
        "for each in sys.argv[1:]]; sys.exit(' '.join(HEAVY & set(sys.modules)) or 0)"
    )
    ended = python(script, *commands)
    assert (ended.returncode, ended.stdout.count("Wrote")) == (0, 4), ended.stderr
    assert results("run") == before


def test_a_mistake_ends_the_process_with_one_line(tmp_path):
    command = [sys.executable, "-m", "protoadapt", "extract", str(tmp_path), "--out", str(tmp_path / "a.npz")]
    ended = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (1, f"error: {tmp_path} holds no images\n")


def test_nothing_is_printed_as_the_process_ends(tiny):
    command = [sys.executable, "-m", "protoadapt", "extract", "source", "--out", "a.npz", *tiny.split()]
    ended = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    assert "a.npz" in ended.stdout.splitlines()[-1]


def test_a_fine_tuned_model_carries_its_backbone(shell, tiny, store):
    short = "--finetune -S steps=6 -S warmup=3 -S batch_size=6 -S last_blocks=2 -S backbone_rate=0.01"
    shell.succeeds(f"adapt source target --out run {short}", tiny)
    assert Path("run/model/backbone.safetensors").read_bytes() != Path("tiny.safetensors").read_bytes()
    assert not list(store.glob("checkpoints/*"))
    shell.succeeds("predict run target --out again.csv")
    before, after = labels_in("run/predictions.csv"), labels_in("again.csv")
    assert np.mean([before[path] == after[path] for path in before]) > 0.9
    assert "mode of cpr" in shell.fails("adapt source target --out other --finetune --method spl", tiny)
    shell.succeeds("extract target --out target.npz", tiny)
    assert "needs images" in shell.fails("adapt source target.npz --out other --finetune", tiny)


def test_fine_tuning_refuses_a_feature_file_by_name_before_it_extracts(shell, tiny, computed):
    shell.succeeds("extract source --out more.npz", tiny)
    assert "but more.npz holds" in shell.fails("adapt source more.npz target --out run --finetune", tiny)
    assert len(computed) == 24
