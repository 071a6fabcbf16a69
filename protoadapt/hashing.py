"""Hashes of files, values and code, by which stored work is found again and never outlives its inputs."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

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


@cache
def code_fingerprint(*modules: str, with_imports: bool = False) -> str:
    """Of these modules' source, and perhaps of all the project's code that they can reach."""
    names = sorted(reachable_modules(*modules)) if with_imports else modules
    return fingerprint([file.read_text(encoding="utf-8") for file in map(source_file, names) if file])


def reachable_modules(*modules: str) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += imported_modules(module)
    return found


def imported_modules(module: str) -> Iterator[str]:
    """The project's modules that this one names in an import, even inside a function."""
    if not (file := source_file(module)):
        return
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    nodes: list[ast.AST] = [ast.parse(file.read_bytes())]
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from filter(source_file, (each.name for each in node.names))
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            children = (f"{parent}.{each.name}" for each in node.names)
            yield from filter(source_file, (child if source_file(child) else parent for child in children))
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))


def source_file(module: str) -> Path | None:
    """None for what is no module of the project."""
    path = ROOT.joinpath(*module.split("."))
    files = (path / "__init__.py", path.with_suffix(".py"))
    is_ours = module.partition(".")[0] == __package__ and module == module.lower()
    return next(filter(Path.is_file, files), None) if is_ours else None
