import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from protoadapt.config import Options, choose_method
from protoadapt.data.inputs import read_inputs
from protoadapt.data.tasks import own_task
from protoadapt.errors import TrainingError
from protoadapt.features import Recipe
from protoadapt.features.backbones import load_backbone
from protoadapt.features.extractor import Extractor
from protoadapt.finetune import restore_checkpoint
from protoadapt.fit import plan_fits
from protoadapt.hardware import ordered_gradients
from protoadapt.methods.cpr.finetuned import FineTuning, Pixels
from protoadapt.methods.cpr.training import Trainer
from protoadapt.storage import read_json

SHORT = {"steps": 8, "warmup": 4, "batch_size": 6}


@pytest.fixture
def make_fit(coloured_domains, tiny_recipe):
    sides = read_inputs([coloured_domains / "day", coloured_domains / "dusk"])
    task = own_task(*map(Extractor(tiny_recipe).extract, sides))
    backbone = {"backbone": tiny_recipe.backbone, "weights": tiny_recipe.weights, "image_size": 32}

    def make(options=None, **params):
        chosen = Options(**backbone | {"device": "cpu", "checkpoint_seconds": 0} | (options or {}))
        return plan_fits([choose_method("cpr", SHORT | params, chosen, finetune=True)], [task], "model")[0]

    return make


@pytest.fixture
def make_job(make_fit):
    return lambda **params: make_fit(**params).job()


def test_an_interrupted_run_ends_with_the_bits_of_an_unbroken_one(make_job, monkeypatch):
    job = make_job()
    unbroken, every_tensor = job.run(), load_file(job.checkpoint)
    job.checkpoint.unlink()
    step, steps_run = Trainer.step, []

    def step_or_stop(trainer, number, batch):
        steps_run.append(number)
        step(trainer, number, batch)
        if len(steps_run) == 6:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "step", step_or_stop)
    with pytest.raises(KeyboardInterrupt):
        make_job().run()
    assert read_json(job.checkpoint.with_suffix(".json"))["step"] == [5]
    resumed = make_job().run()
    assert steps_run == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    np.testing.assert_equal(resumed, unbroken)
    np.testing.assert_equal(load_file(job.checkpoint), every_tensor)


def test_another_runs_checkpoint_and_a_damaged_one_are_not_resumed(make_job):
    job = make_job()
    job.run()
    state = job.prepare().state()
    assert restore_checkpoint(job.checkpoint, state) == 8
    assert restore_checkpoint(shutil.copy(job.checkpoint, job.checkpoint.with_stem("other")), state) == 0
    content = bytearray(job.checkpoint.read_bytes())
    content[-9] ^= 1
    for damaged in (content, content[:99]):
        job.checkpoint.write_bytes(damaged)
        assert restore_checkpoint(job.checkpoint, state) == 0


def test_what_changes_the_result_changes_the_key(make_fit):
    key = make_fit().key
    assert make_fit({"device": "auto", "checkpoint_seconds": 5}).key == key
    for change in ({"backbone_rate": 0.1}, {"last_blocks": 1}, {"options": {"flip": False}}):
        assert make_fit(**change).key != key


@pytest.mark.parametrize(
    ("last_blocks", "trained"),
    [(2, {"layer3", "layer4"}), (0, {"conv1", "bn1", *(f"layer{n}" for n in "1234")})],
)
def test_only_the_chosen_blocks_change(last_blocks, trained, make_job, tiny_recipe):
    (job := make_job(last_blocks=last_blocks)).run()
    before, after = load_file(tiny_recipe.weights), load_file(job.weights)
    assert {name.split(".")[0] for name in after if not np.array_equal(before[name], after[name])} == trained


def test_a_step_never_reads_a_value_back_from_the_device(make_job):
    """Meta tensors have no values, so a read would raise, as would a tensor left on the host."""
    job, meta = make_job(), torch.device("meta")
    on_cpu = job.prepare()
    sides = {name: Pixels(np.load(job.pixels[0][0]), np.arange(24), meta) for name in ("source", "target")}
    sides["source"].make_resident()
    images = replace(on_cpu.images, **sides)
    tuning = FineTuning(
        job.estimator,
        job.frozen,
        images,
        on_cpu.backbone,
        False,
        backbone_rate=1,
        last_blocks=0,
        compile=False,
    )
    assert list(islice(tuning.train(first_step=3), 3)) == [4, 5, 6]  # both phases
    assert {tensor.device for tensor in tuning.state().values()} == {meta}


def test_resident_images_are_the_mapped_ones(make_job):
    pixels = Pixels(
        np.load(make_job().pixels[0][0], mmap_mode="r"), np.array([5, 20, 7]), torch.device("cpu")
    )
    mapped = pixels[np.array([2, 0, 2])]
    pixels.make_resident()
    assert torch.equal(pixels[np.array([2, 0, 2])], mapped)


def test_a_nan_loss_stops_with_a_message(make_job):
    with pytest.raises(TrainingError, match="NaN by step"):
        make_job(backbone_rate=1e30).run()


def test_a_collapse_stops_with_a_message(make_job):
    source, (file, _) = make_job().pixels
    all_one_image = replace(make_job(), pixels=(source, (file, np.full(24, 6))))
    with pytest.raises(TrainingError, match="collapsed: 24 of 24"):
        all_one_image.run()


@pytest.mark.parametrize("kind", ["resnet", "siglip"])
def test_ordering_the_gradients_keeps_their_values(kind, tiny_recipe, tiny_siglip):
    backbone = load_backbone(tiny_recipe if kind == "resnet" else Recipe(str(tiny_siglip), image_size=48))
    first = next(backbone.requires_grad_().parameters())
    images = torch.from_numpy(np.random.default_rng(0).integers(256, size=(2, 3, 48, 48), dtype=np.uint8))
    with ordered_gradients():
        ordered = backbone(images)
    assert not torch.are_deterministic_algorithms_enabled()
    found, expected = (
        torch.autograd.grad(each[:, 0].sum(), first)[0] for each in (ordered, backbone(images))
    )
    assert (found - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize(
    "how",
    [{"size": (9, 5)}, {"size": 3, "antialias": True}, {"scale_factor": (1.3, 2.1), "align_corners": True}],
)
def test_ordered_resizing_gives_pytorchs_values_without_its_kernel(how):
    table = torch.randn(1, 3, 4, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    expected = torch.nn.functional.interpolate(table, mode="bicubic", **how)
    with ordered_gradients():
        found = torch.nn.functional.interpolate(table, mode="bicubic", **how)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), table) for each in (found, expected))
    )
    assert "Upsample" in expected.grad_fn.name() and "Upsample" not in found.grad_fn.name()
