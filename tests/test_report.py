"""The report in a real browser, and its warnings."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from protoadapt.data import Samples
from protoadapt.run import report
from protoadapt.run.summary import diagnose
from tests.support import blobs, write_blobs, write_image

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# The report allows no script, so a page around it does the looking.
INSPECTOR = """<iframe src="run/report.html" width="400"></iframe><pre></pre><script>onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  document.querySelector("pre").textContent = JSON.stringify({
    images: all("img").map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
    classes: all(".counts tbody th").map(cell => cell.textContent),
    files: all("figure").map(figure => figure.title),
    dots: all("svg").map(map => map.querySelectorAll("circle, path").length),
    matrix: all(".matrix td").reduce((sum, cell) => sum + Number(cell.textContent), 0),
    deadLinks: all("a").filter(link => !page.querySelector(link.hash)).length,
    foreign: all("script, link, marquee").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_chromium(shell, tiny, tmp_path):
    name, file = "<marquee>{{ 7 }}&amp;", "\"><script>alert('x').png"
    for side in ("source", "target"):
        Path(side, "red").rename(Path(side, name))
    write_image(Path("target/yellow", file), (230, 230, 30))
    shell.succeeds("adapt source target --out run --method threshold", tiny)
    Path("inspect.html").write_text(INSPECTOR)
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    page = subprocess.run(
        [*command, (tmp_path / "inspect.html").as_uri()], capture_output=True, text=True, timeout=90
    ).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.+)</pre>", page)[1]))
    assert len(seen["images"]) > 20 and all(seen["images"])
    assert seen["classes"] == [name, "blue", "green", "unknown"]
    assert f"yellow/{file}" in seen["files"]
    assert (seen["dots"], seen["matrix"]) == ([49, 49], 25)
    assert (seen["deadLinks"], seen["foreign"], seen["overflow"]) == (0, 0, 0)


def page_for(shell, options="--method ncp"):
    said = shell.succeeds("adapt s.npz t.npz --out run", options)
    return html.unescape(Path("run/report.html").read_text(encoding="utf-8")), said


def test_a_sound_result_shows_absent_classes_and_groups_and_no_warning(shell):
    write_blobs(Path("s.npz"), "abcdef", each=30)
    write_blobs(Path("t.npz"), "abcdgh", each=30, seed=1)
    page, said = page_for(shell, "--no-score")
    assert "their label: e, f." in page and "group 1" in page
    assert "degenerate" not in page and "warning" not in said and "Confusion" not in page


NOISE = np.random.default_rng(0).normal(size=(600, 4))


@pytest.mark.parametrize(
    ("source", "target", "warning"),
    [
        ({}, {"features": blobs("a", each=36)[0]}, "the method has collapsed"),
        ({}, {"features": blobs("xyz")[0] - 1}, "Hardly any target image is close"),
        ({}, {"features": np.ones((36, 16))}, "copies of one image"),
        ({}, {"labels": np.repeat(list("bca"), 12)}, "near chance"),
        ({"features": NOISE, "labels": list("abc") * 200}, {"features": NOISE[:36]}, "hardly tell"),
    ],
)
def test_a_degenerate_result_is_called_so(shell, source, target, warning):
    write_blobs(Path("s.npz"), "abc", **{"labels": blobs("abc")[1]} | source)
    write_blobs(Path("t.npz"), "abc", seed=1, **target)
    page, said = page_for(shell)
    assert "looks degenerate" in page and warning in page and warning in said


def test_a_mostly_unknown_target_is_called_degenerate(shell):
    write_blobs(Path("s.npz"), "abc")
    write_blobs(Path("t.npz"), "aefghij", seed=1)
    assert "86% of the target is labelled unknown" in page_for(shell, "--method threshold")[0]


@pytest.mark.parametrize(
    ("target", "labels", "warning"),
    [("aaa", "abc", "a target of one class"), ("abc", "bca", "Only 0% of the labels agree")],
)
def test_labels_far_from_the_nearest_class_means_are_questioned(target, labels, warning):
    features, classes = blobs("abc")
    source = Samples.of(classes, classes, features=features)
    of_inputs, (found,) = diagnose(source, blobs(target, seed=1)[0], blobs(labels)[1])
    assert warning in found and not of_inputs


def test_many_classes_shorten_the_report(shell, monkeypatch):
    monkeypatch.setattr(report, "MAX_MATRIX_SIDE", 3)
    monkeypatch.setattr(report, "MAX_THUMBNAILS", 9)
    write_blobs(Path("s.npz"), "abcde")
    write_blobs(Path("t.npz"), "abcde", seed=1)
    page, _ = page_for(shell)
    assert "Too many classes to draw" in page and "Only the 3 largest" in page
    assert page.count("<figure") == 6
