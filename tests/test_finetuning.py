import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from protoadapt import CPR
from protoadapt.datasets.folders import list_images
from protoadapt.errors import InputError
from protoadapt.features.extract import Extractor
from protoadapt.features.pixels import Pixels, decode_once
from protoadapt.finetuning import Setup
from protoadapt.finetuning.checkpoints import restore_checkpoint
from protoadapt.finetuning.job import Job, checkpoint_of, curves_so_far
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr.finetuned import FineTuning
from protoadapt.methods.cpr.training import Trainer


@pytest.fixture
def make_job(coloured_domains, tiny_recipe):
    paths = list_images(coloured_domains)
    files = [str(coloured_domains / path) for path in paths]
    features = Extractor(tiny_recipe).extract(files).features
    frozen = Problem(features[:24], np.array([path.split("/")[1] for path in paths[:24]]), features[24:])
    setup = Setup(
        tiny_recipe, decode_once(files, tiny_recipe.uncropped_size), device="cpu", checkpoint_seconds=0
    )

    def make(key="key", **options):
        estimator = CPR(steps=8, warmup=4, batch_size=6)
        return Job(
            estimator, frozen, np.arange(24), np.arange(24, 48), replace(setup, **options), checkpoint_of(key)
        )

    return make


def test_an_interrupted_run_ends_with_the_bits_of_an_unbroken_one(make_job, monkeypatch):
    unbroken, unbroken_features = make_job("unbroken").run()
    step, steps_run = Trainer.step, []

    def step_or_stop(trainer, number, batch):
        steps_run.append(number)
        step(trainer, number, batch)
        if len(steps_run) == 6:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "step", step_or_stop)
    with pytest.raises(KeyboardInterrupt):
        make_job().run()
    assert curves_so_far(checkpoint_of("key"))["step"] == [5]
    resumed, features = make_job().run()
    assert steps_run == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    assert features.tobytes() == unbroken_features.tobytes()
    for name, tensor in unbroken.state().items():
        assert torch.equal(resumed.state()[name], tensor), name


def test_another_runs_checkpoint_and_a_damaged_one_are_not_resumed(make_job):
    job = make_job()
    state = job.run()[0].state()
    assert restore_checkpoint(job.checkpoint, "key", state) == 8
    assert restore_checkpoint(shutil.copy(job.checkpoint, checkpoint_of("other")), "other", state) == 0
    content = bytearray(job.checkpoint.read_bytes())
    content[-9] ^= 1
    for damaged in (content, content[:99]):
        job.checkpoint.write_bytes(damaged)
        assert restore_checkpoint(job.checkpoint, "key", state) == 0


def test_what_changes_the_result_changes_the_identity(make_job):
    identity = make_job().setup.identity()
    assert make_job(device="auto", checkpoint_seconds=5).setup.identity() == identity
    for change in ({"backbone_rate": 0.1}, {"last_blocks": 1}, {"flip": False}):
        assert make_job(**change).setup.identity() != identity


@pytest.mark.parametrize(
    ("last_blocks", "trained"),
    [(2, {"layer3", "layer4"}), (0, {"conv1", "bn1", *(f"layer{n}" for n in "1234")})],
)
def test_only_the_chosen_blocks_change(last_blocks, trained, make_job):
    before = make_job().prepare().backbone.network.state_dict()
    after = make_job(last_blocks=last_blocks).run()[0].backbone.network.state_dict()
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == trained


def test_a_step_never_reads_a_value_back_from_the_device(make_job):
    """Meta tensors have no values, so a read would raise, as would a tensor left on the host."""
    job, meta = make_job(), torch.device("meta")
    on_cpu = job.prepare()
    sides = {name: Pixels(np.load(job.setup.pixels), np.arange(24), meta) for name in ("source", "target")}
    sides["source"].make_resident()
    images = replace(on_cpu.images, **sides)
    tuning = FineTuning(
        job.estimator, job.frozen, images, on_cpu.backbone, backbone_rate=1, last_blocks=0, bf16=False
    )
    assert list(islice(tuning.train(first_step=3), 3)) == [4, 5, 6]  # both phases
    assert {tensor.device for tensor in tuning.state().values()} == {meta}


def test_resident_images_are_the_mapped_ones(make_job):
    pixels = Pixels(
        np.load(make_job().setup.pixels, mmap_mode="r"), np.array([5, 40, 7]), torch.device("cpu")
    )
    mapped = pixels[np.array([2, 0, 2])]
    pixels.make_resident()
    assert torch.equal(pixels[np.array([2, 0, 2])], mapped)


def test_a_nan_loss_stops_with_a_message(make_job):
    with pytest.raises(InputError, match="NaN by step"):
        make_job(backbone_rate=1e30).run()


def test_a_collapse_stops_with_a_message(make_job):
    all_one_image = replace(make_job(), target_rows=np.full(24, 30))
    with pytest.raises(InputError, match="collapsed: 24 of 24"):
        all_one_image.run()
