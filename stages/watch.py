"""Hash a user's own data or weights on every run, since DVC cannot depend on a path that may be unset."""

from protoadapt.config import Params
from protoadapt.hashing import file_hash
from protoadapt.storage import project_path, write_json
from stages import run_stage, watch_file


def main(params: Params, kind: str, name: str) -> None:
    found: object = None  # data that is declared but not run need not be there
    if kind == "weights":
        found = file_hash(project_path(params.weights[name]))
    elif name in params.datasets:
        from protoadapt.data.sides import read_sides  # slow to import

        options = params.options(name)
        sources, targets, _ = read_sides(*params.own[name].sides(), options.root, options.score)
        found = [part.manifest() for part in sources + targets]
    write_json(watch_file(kind, name), found)


if __name__ == "__main__":
    run_stage(main)
