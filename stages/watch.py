"""Hash a user's own data on every run, so that a changed image or label reruns what depends on it."""

from protoadapt.datasets.feature_files import FEATURE_SUFFIXES
from protoadapt.datasets.inputs import Input
from protoadapt.datasets.obtain import describe
from protoadapt.datasets.own import read_sides
from protoadapt.params import Params
from protoadapt.storage import file_hash, write_json
from stages import run_stage, watch_file


def watch(params: Params, name: str) -> None:
    manifest = {}
    if name in params.datasets:  # data that is declared but not run need not be there
        sides = read_sides(params.own[name].data())
        manifest = {
            "sources": [_describe(source) for source in sides.sources],
            "target": _describe(sides.target),
        }
    write_json(watch_file(name), manifest)


def _describe(found: Input) -> dict[str, int | str]:
    if (
        found.path.suffix.lower() in FEATURE_SUFFIXES and found.path.is_file()
    ):  # its paths and views count too
        return describe(found.content) | {"file": file_hash(found.path)}
    return describe(found.content)


if __name__ == "__main__":
    run_stage(watch)
