"""The shape of the code, as docs/extending.md describes it, and the stages' dependence on it."""

import ast
import re
import shutil
import textwrap
from collections import Counter
from graphlib import TopologicalSorter

import pytest
import yaml

from protoadapt.hashing import imported_modules, reachable_modules
from tests.support import CHECKOUT, python

FILES = [file.relative_to(CHECKOUT) for file in (CHECKOUT / "protoadapt").rglob("*.py")]
MODULES = [".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in FILES]
STAGES = {
    name: each.get("do", each)
    for name, each in yaml.safe_load((CHECKOUT / "dvc.yaml").read_bytes())["stages"].items()
}


def test_imports_make_no_circle():
    order = list(
        TopologicalSorter({module: set(imported_modules(module)) for module in MODULES}).static_order()
    )
    assert (
        order.index("protoadapt.fit")
        < order.index("protoadapt.run.api")
        < order.index("protoadapt.stages.predictions")
    )


@pytest.mark.parametrize(
    ("package", "above"),
    [
        ("data", "features methods fit run benchmark"),
        ("features", "methods fit run benchmark"),
        ("methods", "config fit run benchmark"),
    ],
)
def test_data_flows_one_way(package, above):
    reached = reachable_modules(*(module for module in MODULES if module.startswith(f"protoadapt.{package}")))
    assert not {module.split(".")[1] for module in reached} & set(above.split())


def test_no_two_things_have_one_name():
    names = Counter(file.name for file in FILES if file.stem != "__init__")
    for file in FILES:
        body = ast.parse((CHECKOUT / file).read_bytes()).body
        names.update(node.name for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef))
    assert [name for name, count in names.items() if count > 1] == ["main"]


@pytest.mark.parametrize("name", [name for name, stage in STAGES.items() if not stage.get("always_changed")])
def test_a_stage_depends_on_the_hash_of_its_code(name):
    assert {f"data/survey/{name}.json", "data/survey/all.json"} & set(STAGES[name]["deps"])


KEYS = """
import sys; sys.path.insert(0, ".")
import numpy as np
from protoadapt.data import Samples
from protoadapt.data.tasks import own_task
from protoadapt.fit import plan_fits
from protoadapt.methods import METHODS, Method, estimator_class
side = Samples.of("ab", ["a", "b"], features=np.eye(2, dtype=np.float32), rotated_views=np.ones((2, 3, 2)))
for name in METHODS:
    print(name, plan_fits([Method(name, estimator_class(name)())], [own_task(side, side)])[0].key)
"""


@pytest.mark.slow
def test_an_edit_changes_the_keys_of_only_the_methods_that_use_it(tmp_path):
    def keys():
        return set(python(KEYS, cwd=tmp_path, check=True).stdout.splitlines())

    methods = shutil.copytree(CHECKOUT / "protoadapt", tmp_path / "protoadapt") / "methods"
    before = keys()
    example = re.search(
        r"```python\n(.*?)```", (CHECKOUT / "docs/extending.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (methods / "medians.py").write_text(textwrap.dedent(example[1]))
    (methods / "helpers.py").write_text("SPARE = 1\n")
    for name in ("capls.py", "sgd.py"):
        (methods / name).write_bytes((methods / name).read_bytes() + b"EDITED = True\n")
    trained = {"cpr", "ovanet", "uan", "cmu", "dcc", "ros", "dance", "glc"}
    assert {line.split()[0] for line in keys() - before} == {"capls", "spl", "medians", *trained}
