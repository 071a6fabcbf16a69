"""The helper processes that decode for a GPU. They need none themselves."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from protoadapt.features import decoders
from protoadapt.features.cache import PLAIN, ImageView, Missing
from protoadapt.features.decoders import squares_from_helper
from protoadapt.features.forward import Network
from protoadapt.features.framing import Framing
from tests.support import python, write_image

pytestmark = pytest.mark.skipif(os.name != "posix", reason="elsewhere, threads decode")

FRAMING = Framing(32, crop=True, resample=Image.Resampling.BICUBIC, stretch=False)


@pytest.fixture
def file(tmp_path):
    return str(write_image(tmp_path / "image.png"))


def test_a_batch_is_decoded_as_by_a_thread(tiny_recipe, coloured_domains, tmp_path):
    first, second, third, *_ = sorted(coloured_domains.rglob("*.png"))
    images = [str(first), b"no image", second.read_bytes(), str(tmp_path / "absent.png"), Image.open(third)]
    batch = [Missing(str(number), image, [PLAIN, ImageView("weak")]) for number, image in enumerate(images)]
    network = Network(replace(tiny_recipe, crop=False), "cpu")  # so that the views differ in size
    np.testing.assert_equal(network._decode_in_helper(batch), network._decode(batch))


def test_it_gives_what_can_be_read_from_the_current_folder(file, tmp_path, monkeypatch):
    assert squares_from_helper(FRAMING, [(file, 8)])
    monkeypatch.chdir(tmp_path)
    readable = [("image.png", 600), (Path(file).read_bytes(), 9)]
    found = squares_from_helper(FRAMING, [("absent.png", 8), *readable])
    np.testing.assert_equal(found, {each: FRAMING.square(*each) for each in readable})


def test_a_helper_that_has_ended_is_replaced(file):
    squares_from_helper(FRAMING, [(file, 8)])
    (process := decoders._of_this_thread.helper.process).kill()
    process.wait()
    assert list(squares_from_helper(FRAMING, [(file, 8)])) == [(file, 8)]


@pytest.mark.parametrize("program", ["true", "no such program"])
def test_a_helper_that_fails_leaves_the_work_to_the_caller(program, file, monkeypatch):
    decoders._of_this_thread.helper = None
    monkeypatch.setattr("sys.executable", program)
    assert squares_from_helper(FRAMING, [(file, 8)]) == {}


SCRIPT = """
import os, sys
from protoadapt.features import decoders
from protoadapt.features.framing import Framing
found = decoders.squares_from_helper(Framing(8, False), [(sys.argv[1], 8)])
print(len(found), flush=True)
os._exit(0)
"""


def test_a_script_needs_no_guard_and_its_sudden_end_leaves_no_helper(file, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    run = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    # This waits for the helper too, which shares the script's standard error.
    ended = python(run, file, timeout=decoders.IDLE_SECONDS / 2)
    assert (ended.stdout, ended.stderr) == ("1\n", "")
