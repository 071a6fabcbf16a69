"""Write a small manifest of what DVC cannot depend on itself, so that it notices when that changes.

That is a data set in the store, which is fetched if need be, and a user's own `data` or `weights`.
"""

from pathlib import Path
from typing import Any

from protoadapt.data.public_sets import obtain
from protoadapt.hashing import file_hash
from protoadapt.params import Params
from protoadapt.stages import manifest_file, run_stage, survey_file
from protoadapt.storage import project_path, read_json, write_json


def main(params: Params, kind: str, name: str) -> None:
    file = Path("data/own", f"{kind}-{name}.json")
    found: Any = None  # data that is declared but not run need not be there
    if kind == "download" and name in params.benchmarks:
        file, found = manifest_file(name), read_json(survey_file("benchmarks"))[name]
    elif kind == "download":
        file, watched = manifest_file(name), file.with_stem(f"data-{name}")
        found = read_json(watched) if name in params.own else obtain(params.dataset(name)).manifest()
    elif kind == "weights":
        found = file_hash(project_path(params.weights[name]))
    elif name in params.datasets:
        from protoadapt.data.answers import read_answers, with_answers  # slow to import
        from protoadapt.data.sides import read_own

        options = params.options(name)
        given = read_own(*params.own[name].inputs(), options.of_source(), options.of_target())
        inputs = [part.manifest() for part in given.sources + given.targets]
        found = {"inputs": inputs, "classes": given.classes, "descriptions": given.descriptions}
        if answers := params.own[name].answers:
            entries = read_answers(project_path(answers))
            found |= {"answers": with_answers({}, entries, given.targets[0], given.classes)}
    write_json(file, found)


if __name__ == "__main__":
    run_stage(main)
