"""A DVC project that runs the installed package: making one from the checkout's own files, and its tools."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from protoadapt.errors import InputError
from protoadapt.messages import note
from protoadapt.storage import write_file

# A wheel carries its copies here, as pyproject.toml lists them.
_PACKED = Path(__file__).with_name("template")
TEMPLATE = _PACKED if _PACKED.is_dir() else Path(__file__).parents[1]
PIPELINE_FILE = "dvc.yaml"
USERS_FILES = ("params.yaml", ".dvc/config")  # theirs to edit, so never replaced
LINE_FILES = (".gitignore", ".dvcignore", ".dvc/.gitignore", "data/own/.gitignore")  # gain what they lack


def init_project(folder: Path, overwrite: bool = False) -> list[str]:
    """Returns the files that it wrote. A folder that is no repository becomes one, with a first commit."""
    if not shutil.which("git"):
        raise InputError("a DVC project needs git, which is not installed")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder")
    if not overwrite and (folder / PIPELINE_FILE).exists() and _missing(folder, PIPELINE_FILE):
        raise InputError(
            f"{folder / PIPELINE_FILE} is not this release's; add --overwrite to replace it. "
            "params.yaml is always kept"
        )
    contents = {name: _missing(folder, name) for name in (*LINE_FILES, *USERS_FILES, PIPELINE_FILE)}
    written = [name for name, content in contents.items() if content]
    for name in written:
        write_file(folder / name, contents[name])
    if b"datasets:" not in (folder / "params.yaml").read_bytes():
        note(f"{folder / 'params.yaml'} was kept, but is not protoadapt's; move it away, and run init again")
    if not (folder / ".git").exists():
        if outer := git(folder, "rev-parse", "--show-toplevel").stdout.strip():
            note(f"{folder} becomes a git repository of its own, inside {outer}")
        _must(folder, "init")
    if git(folder, "rev-parse", "--verify", "HEAD").returncode:  # an experiment starts from a commit
        _must(folder, "add", "--force", *contents)
        _must(folder, "commit", "--message", "Start a protoadapt project", *contents)
    if not _has_author(folder):
        note("dvc exp run needs a git identity: git config --global user.name NAME, and user.email too")
    return written


def serve_runs(port: int) -> None:
    """MLflow's own defaults take 30 s and 3 GB, and its front page is about language models."""
    if not Path("mlflow.db").is_file():
        raise InputError("there is no mlflow.db in this folder; dvc repro or protoadapt log makes one")
    print(
        f"The runs are at http://127.0.0.1:{port}/#/experiments/1/runs?workflowType=machine_learning",
        flush=True,
    )
    light = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = f"-m mlflow ui --workers 1 --port {port} --backend-store-uri sqlite:///mlflow.db".split()
    if subprocess.run([sys.executable, *command], env=os.environ | light).returncode:
        raise InputError("MLflow stopped, as shown above")


def git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    environment = with_author(folder) if arguments[0] == "commit" else None
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")


def with_author(folder: Path) -> dict[str, str]:
    """The environment for a commit that we make, which must not fail for want of a name."""
    parts = {"NAME": "protoadapt", "EMAIL": "protoadapt@localhost"}
    ours = {f"GIT_{role}_{part}": text for role in ("AUTHOR", "COMMITTER") for part, text in parts.items()}
    return ({} if _has_author(folder) else ours) | dict(os.environ)


def with_own_python(environment: Mapping[str, str]) -> dict[str, str]:
    """DVC runs each stage with whichever `python` is on PATH."""
    return {
        **environment,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), environment.get("PATH", "")]),
    }


def _has_author(folder: Path) -> bool:
    return "GIT_AUTHOR_EMAIL" in os.environ or not git(folder, "config", "user.email").returncode


def _missing(folder: Path, name: str) -> bytes:
    """What the file should become, or nothing if it may stay."""
    ours = (TEMPLATE / name).read_bytes()
    if not (folder / name).exists():
        return ours
    lines = (theirs := (folder / name).read_bytes()).splitlines()
    if name in LINE_FILES:
        lacking = b"".join(line + b"\n" for line in ours.splitlines() if line not in lines)
        return lacking and theirs.rstrip(b"\n") + b"\n" + lacking
    return b"" if name in USERS_FILES or lines == ours.splitlines() else ours


def _must(folder: Path, *arguments: str) -> None:
    if (done := git(folder, *arguments)).returncode:
        raise InputError(f"git {arguments[0]} failed in {folder}: {' '.join(done.stderr.split())}")
