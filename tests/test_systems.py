"""Other machines than the usual one: little memory, a read-only home, older CPUs, Windows' habits."""

import errno
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import obtain
from protoadapt.errors import as_program
from protoadapt.features import extractor
from protoadapt.features.accelerate import PackedConvolution
from protoadapt.hardware import CPU, choose_precision, has_onednn
from protoadapt.methods.prototypes import unit
from protoadapt.storage import write_file
from tests.support import CHECKOUT, extracted, labels_in


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.\nMore"), "choose the CPU"),
        (RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be"), "choose the CPU"),
        (
            RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"),
            "choose the CPU",
        ),
        (None, "lower compute.workers"),
    ],
)
def test_a_lack_of_memory_is_one_line_with_a_remedy(error, remedy):
    with (
        pytest.raises(SystemExit, match=rf"\Aerror: out of memory\. .*{remedy}.*batch_size.*\Z"),
        as_program(),
    ):
        raise error or torch.empty(1 << 60, dtype=torch.uint8)


def test_any_other_runtime_error_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="must match"), as_program():
        torch.ones(2) + torch.ones(3)


@pytest.fixture
def unwritable_store(tmp_path, monkeypatch):
    """Below a file, as permissions would not stop root."""

    def move():
        (tmp_path / "home").touch()
        monkeypatch.setenv("PROTOADAPT_CACHE", str(tmp_path / "home/store"))

    return move


def test_predict_needs_no_store(shell, tiny, unwritable_store):
    shell.succeeds(f"adapt source target --out run --method ncp {tiny}")
    unwritable_store()
    said = shell.succeeds("predict run target --out later.csv --device cpu")
    assert said.count("set PROTOADAPT_CACHE") == 1
    assert list(labels_in("later.csv").values()) == list(labels_in("run/predictions.csv").values())


def test_what_needs_the_store_says_how_to_move_it(unwritable_store, tmp_path):
    unwritable_store()
    with (
        pytest.raises(SystemExit, match=r"home/store.*; set PROTOADAPT_CACHE to move the store$"),
        as_program(),
    ):
        obtain(catalogue()["digits"])
    with pytest.raises(OSError) as caught:
        write_file(tmp_path / "home/result.csv", "")
    assert "PROTOADAPT_CACHE" not in str(caught.value)


def test_a_full_store_is_still_an_error(tiny_recipe, coloured_domains, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="No space left on device; set PROTOADAPT_CACHE"):
        extracted([coloured_domains / "day/red/0.png"], tiny_recipe)


def refuse(*_):
    raise RuntimeError("bf16 path needs the cpu support avx_ne_convert or avx512bw, avx512vl and avx512dq")


@pytest.mark.parametrize(
    ("precision", "name", "stand_in"),
    [
        ("bf16", "_reorder_convolution_weight", refuse),
        ("fp32", "_linear_pointwise", None),
        ("fp32", "_reorder_convolution_weight", lambda weight, *_: 2 * weight),
    ],
    ids=["no bf16", "another signature", "another meaning"],
)
def test_private_operators_that_do_not_work_are_not_used(
    precision, name, stand_in, tiny_recipe, coloured_domains, monkeypatch, request, store
):
    files = [coloured_domains / "day/red/0.png"]
    expected = extracted(files, replace(tiny_recipe, precision="fp32")).features
    shutil.rmtree(store)
    for forget in (has_onednn.cache_clear, extractor._loaded.clear):
        forget()
        request.addfinalizer(forget)
    monkeypatch.setattr(torch.ops.mkldnn, name, stand_in, raising=False)
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    found = extracted(files, replace(tiny_recipe, precision=precision)).features
    assert (unit(found) * unit(expected)).sum() > 0.995
    assert choose_precision("auto", CPU) == "fp32"
    (network,) = extractor._loaded.values()
    assert PackedConvolution not in map(type, network.model.modules())


@pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="needs x86")
def test_they_do_work_in_this_pytorch():
    assert has_onednn(torch.float32)


def test_a_clone_that_asks_for_crlf_gets_the_same_bytes(tmp_path):
    names = [".gitattributes", "params.yaml", "docs/loop.png", "tests/format_1/ncp/model/state.safetensors"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, tmp_path / name)
    for command in ("init --quiet", "add .", "checkout-index --all --prefix=clone/"):
        subprocess.run(["git", "-c", "core.autocrlf=true", *command.split()], cwd=tmp_path, check=True)
    for name in names:
        assert (tmp_path / "clone" / name).read_bytes() == (CHECKOUT / name).read_bytes()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("venv", "given", "calls"),
    [("3.9", "3.15", ["venv", "pip"]), ("3.14", "3.9", ["pip"]), ("3.9", "3.9", [])],
)
def test_make_uses_no_python_that_is_too_old(venv, given, calls, tmp_path):
    def stand_in(path: Path, version: str) -> None:
        """It claims this version, and only records the modules that it is asked to run."""
        claim = f"import sys; sys.version_info = ({version.replace('.', ',')}); sys.modules['pip'] = sys"
        write_file(
            path, f'#!/bin/sh\n[ $1 = -c ] && exec {sys.executable} -Sc "{claim}; $2"\necho $2 >> calls\n'
        )
        path.chmod(0o755)

    for name, content in {
        "pyproject.toml": "",
        "constraints.txt": "",
        "calls": "",
        ".python-version": "3.14",
    }.items():
        write_file(tmp_path / name, content)
    stand_in(tmp_path / ".venv/bin/python", venv)
    stand_in(tmp_path / "python", given)
    command = ["make", "--file", CHECKOUT / "Makefile", "install", "PYTHON=./python"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "calls").read_text().split() == calls
    assert ("Python 3.14 or later is needed" in done.stderr) == bool(done.returncode) == (not calls)
