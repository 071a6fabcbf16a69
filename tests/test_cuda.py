"""What only a GPU can show. Without one, all of it is skipped."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

import protoadapt
from protoadapt.config import Options, choose_method
from protoadapt.data.inputs import read_inputs
from protoadapt.data.tasks import own_task
from protoadapt.features import Recipe, forward
from protoadapt.features.extractor import Extractor
from protoadapt.finetune import Job
from protoadapt.fit import plan_fits
from protoadapt.hardware import choose_device, repeatable
from protoadapt.methods.cpr.training import Trainer
from protoadapt.methods.prototypes import unit
from protoadapt.parallel import Workers
from tests.support import extracted, labels_in, write_hugging_face_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

CPU, GPU = Workers(device="cpu"), Workers(device="cuda")


@pytest.fixture(params=["resnet", "siglip", "resized siglip"])
def recipe(request, tiny_recipe, tiny_siglip, tmp_path):
    """SigLIP gets 784 tokens, as attention's sums have no fixed order only when there are many."""
    if request.param == "resnet":
        return tiny_recipe
    folder = (
        write_hugging_face_model(tmp_path / "own", size=224) if request.param == "siglip" else tiny_siglip
    )
    return Recipe(str(folder), image_size=224, crop=True)


@pytest.fixture
def files(coloured_domains):
    return sorted(coloured_domains.rglob("*.png"))


@pytest.fixture
def make_job(coloured_domains, recipe):
    sides = read_inputs([coloured_domains / "day", coloured_domains / "dusk"])
    task = own_task(*map(Extractor(recipe, GPU).extract, sides))
    options = Options(**recipe.settings(), device="cuda", checkpoint_seconds=0)

    def make() -> Job:
        method = choose_method("cpr", {"steps": 8, "warmup": 4, "batch_size": 6}, options, finetune=True)
        return plan_fits([method], [task], "model")[0].job()

    return make


@pytest.mark.parametrize(("precision", "error"), [("fp32", 2e-5), ("bf16", 0.04)])
def test_features_are_those_of_a_cpu(precision, error, recipe, files):
    expected = extracted(files, replace(recipe, precision="fp32"), CPU)
    found = extracted(files, replace(recipe, precision=precision), GPU)
    assert found.origin == expected.origin | {"device": "cuda", "precision": precision}
    assert np.linalg.norm(unit(found.features) - unit(expected.features), axis=1).max() < error


def test_views_are_those_of_a_cpu(tiny_recipe, files):
    recipe = replace(tiny_recipe, precision="fp32")
    expected, found = (extracted(files, recipe, workers, view_pairs=3).views for workers in (CPU, GPU))
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


def test_a_vector_does_not_depend_on_the_other_images(recipe, files, tmp_path, monkeypatch):
    (broken := tmp_path / "broken.png").write_bytes(b"no image")
    together = extracted([broken, *files], recipe, GPU, view_pairs=1)
    monkeypatch.setenv("PROTOADAPT_CACHE", str(tmp_path / "another store"))
    apart = extracted(files[:-8:-1], recipe, GPU, view_pairs=1)
    assert together.problems.tolist() == ["it is not an image"] + [""] * len(files)
    np.testing.assert_equal(
        [apart.features, apart.views], [together.features[:-8:-1], together.views[:-8:-1]]
    )


def test_helper_processes_change_no_vector(tiny_recipe, files, tmp_path, monkeypatch):
    (broken := tmp_path / "broken.png").write_bytes(b"no image")
    expected = extracted([broken, *files], tiny_recipe, GPU, view_pairs=1)
    monkeypatch.setenv("PROTOADAPT_CACHE", str(tmp_path / "another store"))
    monkeypatch.setattr(forward, "MIN_IMAGES_FOR_HELPERS", 1)
    found = extracted([broken, *files], tiny_recipe, GPU, view_pairs=1)
    assert found.problems.tolist() == expected.problems.tolist()
    np.testing.assert_equal([found.features, found.views], [expected.features, expected.views])


def test_text_vectors_are_those_of_a_cpu(tiny_siglip):
    recipe, texts = Recipe(str(tiny_siglip), precision="fp32"), ["a red square", "a dog"]
    expected, found = (Extractor(recipe, workers).text_vectors(texts) for workers in (CPU, GPU))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_an_own_module_runs_where_it_is(home, coloured_domains):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.AdaptiveAvgPool2d(1)).to(home)
    run = protoadapt.adapt(coloured_domains / "day", coloured_domains / "dusk", backbone=module, method="ncp")
    assert run.summary.scores["score"] == 100
    assert module[0].weight.device.type == home


def test_an_interrupted_fine_tuning_ends_with_the_bits_of_an_unbroken_one(make_job, monkeypatch):
    job = make_job()
    unbroken, step = job.run(), Trainer.step
    job.checkpoint.unlink()

    def step_or_stop(trainer, number, batch):
        if number == 5:
            raise KeyboardInterrupt
        step(trainer, number, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", step_or_stop)
        make_job().run()
    np.testing.assert_equal(make_job().run(), unbroken)


def test_a_step_never_waits_for_the_gpu(make_job):
    with repeatable(choose_device("cuda")):
        steps = make_job().prepare().train()
        next(steps)
        torch.cuda.set_sync_debug_mode("error")
        try:
            assert list(islice(steps, 6)) == [2, 3, 4, 5, 6, 7]
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_a_model_tuned_on_a_gpu_labels_alike_on_a_cpu(tiny, shell):
    options = tiny.replace("--device cpu", "--device cuda")
    shell.succeeds(f"adapt source target --out run --finetune -S steps=20 -S warmup=10 {options}")
    shell.succeeds("predict run target --out later.csv --device cpu")
    assert list(labels_in("later.csv").values()) == list(labels_in("run/predictions.csv").values())


def test_a_gpu_that_is_not_there_is_named(tiny, shell):
    absent = f"cuda:{torch.cuda.device_count()}"
    message = shell.fails(f"adapt source target --out run {tiny.replace('cpu', absent)}")
    assert f"the device is set to {absent}" in message


def test_a_full_gpu_gets_a_message(tiny, shell):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        message = shell.fails(f"adapt source target --out run {tiny.replace('cpu', 'cuda')} --image-size 512")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "The GPU is full" in message
