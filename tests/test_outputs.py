"""What is left on disk: nothing of the user's is lost, whatever happens while a run is written."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import python, read_rows, write_blobs

ADAPT = "adapt s.npz t.npz --out run"
MOVES = 10  # five files out, and five in


@pytest.fixture(autouse=True)
def features(shell):
    write_blobs(Path("s.npz"), ["ant", "bee", "cat"], each=2)
    write_blobs(Path("t.npz"), ["ant", "bee", "cat"], each=2, seed=1)


def tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def method_of_run():
    return json.loads(Path("run/model/model.json").read_bytes())["method"]


def test_results_are_replaced_only_on_request_and_other_files_never(shell):
    Path("run").mkdir()
    Path("run/.DS_Store").touch()  # it looks empty, so it is free
    shell.succeeds(ADAPT, "--method ncp")
    shell.succeeds("predict run t.npz --out run/new.csv")
    Path("run/model/note.txt").write_text("mine")
    before = tree()
    assert "--overwrite" in shell.fails(ADAPT)
    assert "--overwrite" in shell.fails("predict run s.npz --out run/new.csv")
    assert "must name a folder" in shell.fails("adapt s.npz t.npz --out s.npz --overwrite")
    assert "must name a .csv file" in shell.fails("predict run t.npz --out s.npz --overwrite")
    assert "cannot write into" in shell.fails("adapt s.npz t.npz --out s.npz/run")
    assert tree() == before
    shell.succeeds(ADAPT, "--method nn --overwrite")
    assert method_of_run() == "nn" and tree().keys() == before.keys()
    assert all(file.read_bytes() == before[file] for file in map(Path, ["run/new.csv", "run/model/note.txt"]))


@pytest.mark.parametrize(
    "command",
    [
        "adapt run/predictions.csv target --root target --out run",
        "adapt source link.csv --root target --out run",
        "adapt source target --out run/../run --weights run/model/backbone.safetensors",
        "predict run link.csv --root target --out link.csv",
        "predict run target --out run/predictions.csv",
    ],
)
def test_an_input_is_never_written_over(shell, tiny, command):
    shell.succeeds("adapt source target --out run --method ncp", tiny)
    Path("link.csv").symlink_to("run/predictions.csv")
    before = tree()
    assert "is also an input" in shell.fails(command, "--overwrite")
    assert tree() == before


@pytest.mark.parametrize("name", ["report.html", "predictions.csv", "summary.json", "model/model.json"])
def test_a_folder_that_never_held_a_run_keeps_its_files(shell, name):
    Path("run", name).parent.mkdir(parents=True)
    Path("run", name).write_text("{}")
    before = tree()
    assert "is not part of a run" in shell.fails(ADAPT, "--overwrite")
    assert tree() == before


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "model/backbone.safetensors"])
def test_what_was_changed_by_hand_is_kept_aside(shell, name):
    shell.succeeds(ADAPT, "--method ncp")
    file = Path("run", name)
    for number in (1, 2):
        file.write_text(f"mine {number}")
        shell.succeeds(ADAPT, "--method nn --overwrite")
    assert [file.with_stem(f"{file.stem}.kept-{n}").read_text() for n in (1, 2)] == ["mine 1", "mine 2"]
    assert len(read_rows("run/predictions.csv")) == 6


def test_a_folder_that_only_looks_like_a_killed_runs_is_left_alone(shell):
    Path("run/.download.partial").mkdir(parents=True)
    Path("run/.download.partial/half").write_text("mine")
    shell.succeeds(ADAPT, "--method ncp")
    assert [file.read_text() for file in Path("run/.download.partial").iterdir()] == ["mine"]


def test_a_run_with_no_checksums_is_replaced_but_for_its_labels(shell):
    shell.succeeds(ADAPT, "--method ncp")
    summary = json.loads(Path("run/summary.json").read_bytes())
    del summary["checksums"]
    Path("run/summary.json").write_text(json.dumps(summary))
    before = tree()
    shell.succeeds(ADAPT, "--method nn --overwrite")
    assert tree().keys() - before.keys() == {kept := Path("run/predictions.kept-1.csv")}
    assert kept.read_bytes() == before[Path("run/predictions.csv")]


def test_the_weights_of_the_replaced_model_go_with_it(shell, tiny):
    shell.succeeds("adapt source target --out run --method ncp", tiny)
    shell.succeeds(ADAPT, "--method ncp --overwrite")
    assert {file.name for file in Path("run/model").iterdir()} == {"model.json", "state.safetensors"}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (KeyboardInterrupt(), 130),
        (OSError(errno.ENOSPC, "No space left"), "error: cannot write run: No space left"),
    ],
)
def test_a_fault_while_writing_leaves_things_as_they_were(shell, monkeypatch, exists, fault, outcome):
    def fail(*_, **__):
        raise fault

    if exists:
        shell.succeeds(ADAPT, "--method ncp")
    before = tree()
    monkeypatch.setattr("jinja2.Template.render", fail)
    assert shell.exit_code(ADAPT, "--method nn --overwrite") == outcome
    assert tree() == before


def at_move(monkeypatch, move, action):
    moves, real_rename = iter(range(99)), Path.rename

    def rename(path, destination):
        if next(moves) == move:
            action()
        return real_rename(path, destination)

    monkeypatch.setattr(Path, "rename", rename)


@pytest.mark.parametrize("move", range(MOVES))
def test_an_interrupted_replacement_is_undone(shell, monkeypatch, move):
    shell.succeeds(ADAPT, "--method ncp")
    before = tree()
    at_move(monkeypatch, move, lambda: signal.raise_signal(signal.SIGINT))
    assert shell.exit_code(ADAPT, "--method nn --overwrite") == 130
    assert tree() == before


@pytest.mark.parametrize(("exists", "move"), [(False, 0), (False, 4), (True, 3), (True, MOVES - 1)])
def test_the_next_run_undoes_a_replacement_that_was_killed(
    shell, monkeypatch, tmp_path_factory, exists, move
):
    """A copy taken midway is what a kill would leave."""
    shell.succeeds(ADAPT, "--method ncp") if exists else Path("run").mkdir()
    before, killed = tree(), tmp_path_factory.mktemp("killed")
    at_move(monkeypatch, move, lambda: shutil.copytree(".", killed, dirs_exist_ok=True))
    shell.succeeds(ADAPT, "--method nn --overwrite")
    monkeypatch.chdir(killed)
    assert tree() != before
    assert ("not empty" in shell.fails("adapt s.npz none.npz --out run")) == exists
    assert tree() == before


@pytest.mark.skipif(os.name != "posix", reason="needs its signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_a_signal_while_writing_leaves_the_folder_free(shell, name):
    Path("run").mkdir()
    script = (
        "import jinja2, signal, protoadapt.cli; signal.signal(signal.SIGHUP, signal.SIG_DFL); "
        f"jinja2.Template.render = lambda *_, **__: signal.raise_signal(signal.{name}); protoadapt.cli.main()"
    )
    ended = python(script, *ADAPT.split())
    assert (ended.returncode, len(list(Path("run").iterdir()))) == {"SIGHUP": (129, 0), "SIGKILL": (-9, 1)}[
        name
    ]
    shell.succeeds(ADAPT, "--method ncp")
    assert not list(Path("run").glob(".*"))
