"""The methods, which see arrays only. A module here is one if it has a class of its name: `mncp.MNCP`."""

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from protoadapt.features import Tuning
    from protoadapt.methods.base import Adapter

UNKNOWN = -1
UNKNOWN_NAME = "unknown"


class Method(NamedTuple):
    """One of them, as a user chose it."""

    name: str
    estimator: Adapter  # it is only ever cloned
    tuning: Tuning | None = None  # how to train the backbone too
    changes: dict[str, Any] = {}  # noqa: RUF012 - the params that are not at their defaults

    @property
    def uses_views(self) -> bool:
        """A fine-tuning augments afresh at every step."""
        return self.estimator.uses_views and not self.tuning

    @property
    def uses_rotations(self) -> bool:
        """If so, it cannot run on features that come without their images."""
        return self.estimator.uses_rotations

    def having(self, **params: Any) -> Method:
        return self._replace(estimator=type(self.estimator)(**self.estimator.get_params() | params))


def _discover() -> dict[str, str]:
    """Read from the source, since importing them all takes a second."""
    found = {}
    for path in sorted(Path(__file__).parent.iterdir()):
        file = path / "__init__.py" if path.is_dir() else path
        if file.suffix == ".py" and path.stem.isidentifier() and file.is_file():
            for name in map(bytes.decode, re.findall(rb"^class (\w+)\(", file.read_bytes(), re.MULTILINE)):
                if name.lower() == path.stem.replace("_", ""):
                    found[path.stem] = name
    return found


METHODS = _discover()


def estimator_class(method: str) -> Any:
    return getattr(import_module(f"{__name__}.{method}"), METHODS[method])
