"""The CUDA code, on two fake GPUs. What only a real one can show is in `test_cuda.py`."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from protoadapt.config import Options, choose_method
from protoadapt.data.inputs import read_inputs
from protoadapt.data.tasks import own_task
from protoadapt.errors import InputError
from protoadapt.features import Recipe, extractor, texts
from protoadapt.features.extractor import Extractor
from protoadapt.fit import plan_fits
from protoadapt.hardware import choose_device, choose_precision
from protoadapt.methods.cpr.finetuned import DomainPixels, Pixels
from protoadapt.parallel import Workers
from tests.fake_gpus import NEW, OLD, fake_driver, fake_gpus
from tests.support import extracted

pytestmark = pytest.mark.skipif(
    not torch.backends.cuda.is_built() or torch.cuda.is_available(),
    reason="needs a build of PyTorch for CUDA, and no real GPU",
)

SECOND = Workers(device="cuda:1")
TOO_OLD, TOO_NEW = (6, 1), (12, 0)


@pytest.fixture(autouse=True)
def _no_fake_network_stays_loaded():
    yield
    extractor._loaded.clear()
    texts._text_network.cache_clear()


@pytest.mark.parametrize(
    ("gpus", "asked", "chosen", "spread_over"),
    [
        ([OLD, NEW], "auto", "cuda:0", (0, 1)),
        ([OLD, (8, 9)], "cuda:1", "cuda:1", (1,)),
        ([TOO_OLD, NEW], "auto", "cuda:1", (1,)),
        ([TOO_NEW, NEW], "cuda", "cuda:1", (1,)),
        ([TOO_OLD], "auto", "cpu", ()),
    ],
)
def test_only_a_gpu_with_kernels_is_chosen(gpus, asked, chosen, spread_over, caplog):
    with fake_driver(*gpus):
        assert (str(choose_device(asked)), Workers(device=asked).local_gpus()) == (chosen, spread_over)
    assert caplog.text.count("no kernels for the GPU 6.1, so the CPU is used") == (chosen == "cpu")


def test_a_gpu_newer_than_pytorch_runs_its_portable_code():
    with fake_driver(TOO_NEW), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90a", "compute_90"])
        assert choose_device("auto").type == "cuda"


@pytest.mark.parametrize(
    ("asked", "cause"), [("cuda:2", "last GPU here is cuda:1"), ("cuda:0", "no kernels")]
)
def test_a_gpu_that_cannot_serve_is_refused_before_workers_start(asked, cause):
    with fake_driver(TOO_OLD, NEW), pytest.raises(InputError, match=f"set to {asked}, but .*{cause}"):
        list(Workers(2, asked).map(abs, [1, 2], 2, slow=True))


def test_a_worker_keeps_its_own_gpu_and_asks_that_one_for_bf16():
    with fake_driver(OLD, NEW):
        assert choose_precision("auto", choose_device("cuda:1")) == "bf16"
        torch.cuda.set_device(1)
        assert choose_device("auto").index == 1
        assert choose_precision("auto", choose_device("cuda:0")) == "fp32"


def test_extraction_stays_on_the_chosen_gpu(tiny_recipe, coloured_domains, two_threads):
    """Other threads decode. They have no fake kernels, and so would fail if they used a GPU."""
    with fake_gpus() as kernels:
        found = extracted(sorted(coloured_domains.glob("day/*/*.png")), tiny_recipe, SECOND)
    assert kernels.used == {1}
    assert {(dtype, tf32) for dtype, tf32, _ in kernels.convolutions} == {(torch.bfloat16, False)}
    assert (found.features.shape, found.origin["device"]) == ((24, 96), "cuda")


def test_both_towers_of_a_hugging_face_model_stay_on_it(tiny_siglip, coloured_domains):
    recipe = Recipe(str(tiny_siglip))
    with fake_gpus() as kernels:
        images = extracted([coloured_domains / "day/red/0.png"], recipe, SECOND, view_pairs=1)
    assert (kernels.used, images.views.shape) == ({1}, (1, 1, 2, 32))
    with fake_gpus() as kernels:
        names = Extractor(recipe, SECOND).text_vectors(["a dog"])
    assert (kernels.used, names.shape) == ({1}, (1, 32))


def test_fine_tuning_stays_on_the_chosen_gpu(tiny_recipe, coloured_domains):
    """A step of each phase, with a checkpoint after each; then the labels and the weights."""
    sides = read_inputs([coloured_domains / "day", coloured_domains / "dusk"])
    task = own_task(*(Extractor(tiny_recipe).extract(side.take(np.arange(0, 24, 4))) for side in sides))
    options = Options(
        **replace(tiny_recipe, precision="fp32").settings(), device="cuda:1", checkpoint_seconds=0
    )
    params = {"steps": 2, "warmup": 1, "batch_size": 6, "last_blocks": 1}
    job = plan_fits([choose_method("cpr", params, options, finetune=True)], [task], "model")[0].job()
    with fake_gpus() as kernels:
        found = job.run()
    assert (kernels.used, found["target"].shape) == ({1}, (6, 96))
    # Training has neither TF32 nor fused attention, whose gradients come in any order. Labelling may fuse.
    assert kernels.convolutions == {(torch.float32, False, False), (torch.float32, False, True)}


@pytest.mark.parametrize(
    ("percents", "resident"), [((15, 20), [True, True]), ((30, 30), [True, False]), ((50, 30), [False, True])]
)
def test_both_domains_share_one_budget_for_their_pixels(percents, resident):
    images = np.zeros((50, 4, 4, 3), np.uint8)
    with fake_gpus(free=2 * images.nbytes):
        sides = [Pixels(images, np.arange(count), choose_device("cuda:1")) for count in percents]
        DomainPixels(*sides, 4, False).make_resident_if_they_fit()
        assert [side[np.array([3, 1])].device.index for side in sides] == [1, 1]
    assert [side.resident is not None for side in sides] == resident


def test_a_tensor_elsewhere_would_be_noticed():
    with fake_gpus():
        for place in ("cpu", "cuda:0"):
            with pytest.raises(RuntimeError, match=re.escape(f"on ['{place}', 'cuda:1']")):
                torch.ones(2, device="cuda:1") + torch.ones(2, device=place)
