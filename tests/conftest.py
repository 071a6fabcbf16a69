import functools
import os
import shutil
import threading
import uuid
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from tests.support import BACKBONE, IMAGE_SIZE, Shell, write_classes, write_hugging_face_model, write_weights

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

ELSEWHERE = ("MLFLOW_TRACKING_", "MLFLOW_EXPERIMENT_", "DVC_")
MIRROR = os.environ.get("PROTOADAPT_MIRROR")
MIRROR = MIRROR and (MIRROR if "://" in MIRROR else str(Path(MIRROR).absolute()))


def pytest_collection_modifyitems(items):
    """One test of the pipeline, whose run its others wait for; then the slow ones; then the quick."""
    pipeline = [item for item in items if item.path.stem == "test_pipeline"]
    items.sort(
        key=lambda item: (item not in pipeline[:1], not item.get_closest_marker("slow"), item in pipeline)
    )


@pytest.fixture(autouse=True)
def store(tmp_path_factory, monkeypatch):
    """Every test has an empty store, and reaches no data host and no tracking server."""
    folder = tmp_path_factory.getbasetemp() / "stores" / uuid.uuid4().hex  # numbering them takes seconds
    folder.mkdir(parents=True)
    monkeypatch.setenv("PROTOADAPT_CACHE", str(folder))
    monkeypatch.setenv("PROTOADAPT_MIRROR_ONLY", "1")
    for name in list(os.environ):
        if name in ("PROTOADAPT_MIRROR", "PROTOADAPT_IMAGE_FOLDER") or name.startswith(ELSEWHERE):
            monkeypatch.delenv(name)
    return folder


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the processes of a test run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def real_store(shared_folder):
    """PROTOADAPT_TEST_CACHE keeps the real data's features between test runs."""
    return os.environ.get("PROTOADAPT_TEST_CACHE") or shared_folder / "real"


@pytest.fixture
def two_threads():
    """For extraction, since `make test` gives PyTorch one."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def real_data(store, real_store, monkeypatch, two_threads):
    if not MIRROR:
        pytest.skip("set PROTOADAPT_MIRROR to a folder of the real data")
    monkeypatch.setenv("PROTOADAPT_MIRROR", MIRROR)
    monkeypatch.setenv("PROTOADAPT_CACHE", str(real_store))


@pytest.fixture
def server(tmp_path):
    """Serves `folder` on loopback."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_error(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{http.server_port}", requests=requests)
        http.shutdown()


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(chromium):
    """A tab of a real browser."""
    with chromium.new_context() as context:
        yield context.new_page()


@pytest.fixture(scope="session")
def shifted_blobs():
    """(source, labels, target, truth): classes 0-2 in both domains, and class 3 in the target if `new`."""

    def make(seed=0, new=False, each=30, width=24):
        random = np.random.default_rng(seed)
        centres = 4 * np.eye(4, width) + 0.5
        labels, truth = np.repeat(range(3), each), np.repeat(range(3 + new), each)
        source = centres[labels] + random.normal(0, 0.3, (len(labels), width))
        target = centres[truth] + random.normal(0, 0.3, (len(truth), width)) + random.normal(0, 0.2, width)
        return source.astype(np.float32), labels, target.astype(np.float32), np.where(truth == 3, -1, truth)

    return make


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    """A real ResNet architecture with seeded weights, small enough to run anywhere."""
    import timm
    import torch
    from safetensors.torch import save_file

    from protoadapt.features import Recipe

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", zero_init_last=False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 1.5)
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(network.state_dict(), path)
    return Recipe("test_resnet", str(path), image_size=32)


@pytest.fixture(scope="session")
def coloured_domains(tmp_path_factory):
    """`<day or dusk>/<red, green or blue>/<n>.png`, eight noisy images a class."""
    root, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for domain, light in (("day", 200), ("dusk", 150)):
        for channel, name in enumerate(("red", "green", "blue")):
            (root / domain / name).mkdir(parents=True)
            for number in range(8):
                pixels = random.integers(50, size=(40, 48, 3)) + light * np.eye(3, dtype=int)[channel]
                Image.fromarray(pixels.astype(np.uint8)).save(root / domain / name / f"{number}.png")
    return root


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys, caplog)


@pytest.fixture
def tiny(tmp_path, shell, seeded_weights):
    """Two domains of images in `source` and `target`, and the options that select a tiny backbone."""
    write_classes(tmp_path / "source")
    write_classes(tmp_path / "target", first_seed=100)
    shutil.copy(seeded_weights, tmp_path / "tiny.safetensors")
    return f"--backbone {BACKBONE} --weights tiny.safetensors --image-size {IMAGE_SIZE} --device cpu"


@pytest.fixture(scope="session")
def seeded_weights(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights") / "seeded.safetensors")


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    """The folder of a seeded text-image model with a tokenizer: 32 pixels, 32 features."""
    return write_hugging_face_model(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def computed(monkeypatch):
    """A list that gains an entry for each vector that a backbone computes in this process."""
    from protoadapt.features.cache import FeatureCache

    added, add = [], FeatureCache.add
    monkeypatch.setattr(FeatureCache, "add", lambda *arguments: added.append(1) or add(*arguments))
    return added


@pytest.fixture
def fits_made(monkeypatch):
    from protoadapt import fit

    made, outcome = [], fit._outcome
    monkeypatch.setattr(fit, "_outcome", lambda *arguments: made.append(1) or outcome(*arguments))
    return made
