from itertools import pairwise

import pytest
import yaml

from protoadapt.errors import InputError
from protoadapt.methods import METHODS, estimator_class
from protoadapt.params import load_params
from protoadapt.stages import VIEWS_FILE, check
from protoadapt.storage import read_json


@pytest.fixture
def load(tmp_path, pytestconfig, monkeypatch):
    """Load the project's params with a piece of YAML laid over them, and check them as `check` does."""
    monkeypatch.chdir(tmp_path)

    def with_changes(text="{}"):
        content = yaml.safe_load((pytestconfig.rootpath / "params.yaml").read_bytes())
        for key, value in yaml.safe_load(text).items():
            content[key] = content[key] | value if isinstance(content.get(key), dict) else value
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(content))
        check.main(params := load_params())
        return params

    return with_changes


@pytest.mark.parametrize("method", METHODS)
def test_the_file_lists_every_hyperparameter_at_the_estimators_default(method, load, pytestconfig):
    defaults = estimator_class(method)().get_params()
    defaults.pop("random_state", None)
    written = yaml.safe_load((pytestconfig.rootpath / "params.yaml").read_bytes())
    assert load().method(method, "digits").changes == {}
    assert set(defaults) <= set(written if method == "mncp" else written.get(method, {}))


def test_every_param_has_a_comment(pytestconfig):
    """Beside it, or above it. A block is explained by its entries."""
    lines = (pytestconfig.rootpath / "params.yaml").read_text(encoding="utf-8").splitlines()
    bare = [
        line
        for above, line in pairwise(lines)
        if ": " in line and "#" not in line and not above.startswith("#")
    ]
    assert bare == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("k: 0", "k must be a whole number of at least 1, not 0"),
        ("k: five", "k is 'five'"),
        ("k: true", "k is 'True'"),
        ("iteratons: 3", r"no param iteratons \(did you mean iterations\?\)"),
        ("cpr: {lamb: 3}", r"no param cpr.lamb \(did you mean lam\?\)"),
        ("cpr: {warmup: 2000}", "cpr.warmup .* nothing is adapted"),
        ("datasets: [office-31]", r"'office-31' \(did you mean office31\?\)"),
        ("datasets: []", "datasets is"),
        ("methods: [mncp, mncp]", "twice"),
        ("{methods: [mncp], settings: [open]}", "can answer 'unknown'"),
        ("{datasets: [imageclef], settings: [open]}", "imageclef has none of the settings"),
        ("domains: {office31: [dslr]}", "leaves no task"),
        ("splits: {office31: {open: {shared: 10, source_only: 3}}}", "describes the partial setting"),
        ("spl: {rounds: 0}", "spl.rounds must be"),
        ("jda: {rounds: 0}", "jda.rounds must be"),
        ("ncp: {k: 1}", "no param ncp.k"),
        ("mncp: {k: 1}", "no param mncp"),
        ("cpr: {random_state: 1}", "set seeds"),
        ("own: {shop: {source: data/predictions/shop/closed-nn.csv, target: t}}", "DVC deletes it"),
        ("compute: {device: gpu}", "compute.device is 'gpu'"),
    ],
)
def test_a_mistake_gets_one_clear_line(change, message, load):
    with pytest.raises(InputError, match=f"params.yaml: .*{message}") as caught:
        load(change)
    assert "\n" not in str(caught.value)


def test_values_as_dvc_and_people_write_them(load):
    params = load(
        "{cpr: {lam: '1e-05'}, seeds: 2, splits: {digits: {open: {shared: [1, 2], target_only: 3}}}}"
    )
    assert params.method("cpr", "digits").estimator.lam == 1e-5
    assert params.seeds == [0, 1]
    assert params.class_splits("digits")["open"].sides("0123456") == (["1", "2"], ["1", "2", "0", "3", "4"])


def test_views_are_extracted_only_when_needed(load):
    changes = ["{}", "methods: [mncp]", "{methods: [mncp], studies: [lam]}", "finetune: {enabled: true}"]
    found = [load(change) and read_json(VIEWS_FILE) for change in [*changes, "methods: [ros]"]]
    assert [each["with_views"] for each in found] == [True, False, True, False, False]
    assert [each["rotations"] for each in found] == [False, False, False, False, True]
