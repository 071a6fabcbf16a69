"""A throw-away copy of the project with a store of its own, for whatever drives real `dvc`."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import yaml

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

CHECKOUT = Path(__file__).parents[1]


class Clone:
    """Lives in `<parent>/clone` and `<parent>/store`."""

    def __init__(self, parent: Path) -> None:
        self.folder, self.store = parent / "clone", parent / "store"
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "DVC_"))
        }
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = inherited | {
            "PATH": path,
            "PROTOADAPT_CACHE": str(self.store),
            "PROTOADAPT_MIRROR_ONLY": "1",
            "PROTOADAPT_MIRROR": "",
        }

    @classmethod
    def fresh(cls, parent: Path, **params: Any) -> Self:
        """A new repository of the checkout's files as they are now, without any result."""
        clone = cls(parent)
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
            if (CHECKOUT / name).is_file() and not name.startswith(("metrics/", "dvc.lock")):
                (clone.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, clone.folder / name)
        clone.set_params(**params)
        clone.run("git init")
        clone.commit()
        return clone

    @classmethod
    def small(cls, parent: Path, methods: list[str], **params: Any) -> Self:
        """Small images, one seed and a short training."""
        quick = {
            "features": {"image_size": 32},
            "cpr": {"steps": 100, "warmup": 50},
            "compute": {"workers": 1},
        }
        return cls.fresh(parent, methods=methods, seeds=[0], **quick | params)

    def set_params(self, **changes: Any) -> None:
        params = yaml.safe_load((self.folder / "params.yaml").read_bytes())
        for key, value in changes.items():
            params[key] = params.get(key, {}) | value if isinstance(value, dict) else value
        (self.folder / "params.yaml").write_text(yaml.safe_dump(params))

    def start(self, command: str, log: IO | None = None, /, **variables: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            command.split(),
            cwd=self.folder,
            env=self.environment | variables,
            stdout=log or subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, command: str, fails: bool = False, **variables: str) -> str:
        # Not a pipe: a worker of DVC's queue may outlive the command, and would hold it open.
        with tempfile.TemporaryFile("w+") as log:
            status = self.start(command, log, **variables).wait()
            log.seek(0)
            output = log.read()
        assert bool(status) == fails, output
        return output

    def kill(self, process: subprocess.Popen[str]) -> None:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def commit(self) -> None:
        for command in (
            "config user.name test",
            "config user.email test@localhost",
            "add -A",
            "commit --allow-empty -m state",
        ):
            self.run(f"git {command}")

    def metrics(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (self.folder / "metrics").glob("[!.]*.*")}

    @property
    def mlflow(self) -> MlflowClient:
        from protoadapt.tracking import MlflowClient  # with its telemetry off

        # A copy, since MLflow holds a store open, and the original may be deleted and made anew.
        snapshot = self.store.with_name(f"mlflow-{uuid.uuid4().hex}.db")
        with (
            closing(sqlite3.connect(self.folder / "mlflow.db")) as live,
            closing(sqlite3.connect(snapshot)) as copy,
        ):
            live.backup(copy)
        return MlflowClient(f"sqlite:///{snapshot}")

    def runs(self, method: str = "") -> list[Run]:
        client = self.mlflow
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        return client.search_runs(experiments, f"params.method = '{method}'" if method else "")
