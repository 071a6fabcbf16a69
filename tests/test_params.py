import pytest
import yaml

from protoadapt.errors import InputError
from protoadapt.methods import METHODS, estimator_class
from protoadapt.params import load_params


@pytest.fixture
def load(tmp_path, pytestconfig):
    """Load the project's params with a piece of YAML laid over them."""

    def with_changes(text="{}"):
        content = yaml.safe_load((pytestconfig.rootpath / "params.yaml").read_bytes())
        for key, value in yaml.safe_load(text).items():
            content[key] = content[key] | value if isinstance(content.get(key), dict) else value
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(content))
        return load_params(tmp_path / "params.yaml")

    return with_changes


@pytest.mark.parametrize("method", METHODS)
def test_the_file_lists_every_hyperparameter_at_the_estimators_default(method, load, pytestconfig):
    defaults = estimator_class(method)().get_params()
    defaults.pop("random_state", None)
    written = yaml.safe_load((pytestconfig.rootpath / "params.yaml").read_bytes())
    assert load().of_method(method) == defaults
    assert set(defaults) <= set(written if method == "mncp" else written.get(method, {}))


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
        ("backbone: resnet5", "unknown backbone"),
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
    assert params.of_method("cpr")["lam"] == 1e-5
    assert params.seeds == [0, 1]
    assert params.class_splits("digits")["open"].sides("0123456") == (["1", "2"], ["1", "2", "0", "3", "4"])


def test_views_are_extracted_only_when_needed(load):
    changes = ["{}", "methods: [mncp]", "{methods: [mncp], studies: [lam]}", "finetune: {enabled: true}"]
    assert [load(change).view_pairs() for change in changes] == [1, 0, 1, 0]
