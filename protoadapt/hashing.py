"""Hashes of files, values and code, by which stored work is found again and never outlives its inputs."""

import ast
import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]


def file_hash(path: str | Path, algorithm: str = "sha256") -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path an image is slow in huge folders
        digest = hashlib.new(algorithm)
        while chunk := file.read(1 << 16):
            digest.update(chunk)
    return digest.hexdigest()


def fingerprint(*parts: Any) -> str:
    """A short hash of JSON values and NumPy arrays."""
    digest = hashlib.sha256()
    for part in parts:
        if hasattr(part, "dtype"):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(part.ravel().view("uint8"))
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:20]


class Homes(NamedTuple):
    """Where a user's code is looked for, besides ours."""

    folders: tuple[Path, ...] = ()  # any module in these counts
    package: tuple[str, Path] = ("", Path())  # and this one, in that folder, which may hold other libraries


def text_fingerprint(files: Iterable[Path]) -> str:
    """The same whatever the line ends."""
    return fingerprint([file.read_text(encoding="utf-8", errors="backslashreplace") for file in files])


@cache
def code_fingerprint(*modules: str, with_imports: bool = False, homes: Homes = Homes()) -> str:
    """Of these modules' source, and perhaps of all the project's code that they can reach."""
    names = sorted(reachable_modules(*modules, homes=homes)) if with_imports else modules
    return text_fingerprint(filter(None, (source_file(name, homes) for name in names)))


def reachable_modules(*modules: str, homes: Homes = Homes()) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += imported_modules(module, homes)
            if "." in module and not _is_ours(module):  # a user's package may do anything as it loads
                waiting.append(module.rpartition(".")[0])
    return found


def imported_modules(module: str, homes: Homes = Homes()) -> list[str]:
    """The project's modules that this one names in an import, even inside a function."""
    if not (file := source_file(module, homes)):
        return []
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    named = []
    for node in _imports_in(file, source := file.read_bytes()):
        if isinstance(node, ast.Import):
            named += [each.name for each in node.names]
        else:
            parent = resolve_name("." * node.level + (node.module or ""), package or module)
            children = (f"{parent}.{each.name}" for each in node.names)
            named += [child if source_file(child, homes) else parent for child in children]
    named += re.findall(r"""import_module\(\s*["'](\w[\w.]*)["']""", source.decode(errors="replace"))
    return [name for name in named if source_file(name, homes)]


@cache
def _imports_in(file: Path, source: bytes) -> list[ast.Import | ast.ImportFrom]:
    nodes: list[ast.AST] = [ast.parse(source, file)]
    for node in nodes:
        if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def source_file(module: str, homes: Homes = Homes()) -> Path | None:
    """None for what is no module of the project."""
    if _is_ours(module):  # where file names ignore case, a class would pass for its module
        folders = [ROOT] * (module == module.lower())
    else:
        folders = [homes.package[1]] * (module.partition(".")[0] == homes.package[0]) + [*homes.folders]
    paths = (folder.joinpath(*module.split(".")) for folder in folders)
    files = (file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == __package__
