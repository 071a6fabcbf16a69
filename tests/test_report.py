"""The report in a real browser, its verdict and its warnings."""

import html
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import protoadapt
from perf.verdict import Labelled, judged_by_other_families
from protoadapt.data import Samples
from protoadapt.run import report
from protoadapt.run.summary import diagnose
from protoadapt.run.verdict import Doubt, verdict
from tests.support import blobs, layout_faults, python, write_blobs, write_image

WIDTHS = (390, 1280)
INSPECTOR = """() => {
  const all = query => [...document.querySelectorAll(query)];
  return {
    images: all("img").map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
    dots: all("svg").map(map => map.querySelectorAll("circle, path").length),
    matrix: all(".matrix td").reduce((sum, cell) => sum + Number(cell.textContent), 0),
    deadLinks: all("a").filter(link => !document.querySelector(link.hash)).length,
    foreign: all("script, link, marquee").length,
  };
}"""
# Of these words, those that lie on two lines though the window, less its margins, could hold them.
BROKEN_WORDS = """words => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) {
    const text = texts.currentNode, range = new Range();
    if (text.parentElement.closest(".path")) continue;
    for (const word of words.filter(each => text.data.includes(each))) {
      range.setStart(text, text.data.indexOf(word));
      range.setEnd(text, range.startOffset + word.length);
      const pieces = [...range.getClientRects()];
      const length = pieces.reduce((sum, piece) => sum + Math.max(piece.width, piece.height), 0);
      if (pieces.length > 1 && length < Math.min(innerWidth - 90, 350)) broken.push(text.data);
    }
  }
  return broken;
}"""
MAP_FAULTS = """() => {
  const names = [...document.querySelectorAll(".map bdi")].filter(name => name.checkVisibility());
  const box = each => each.getBoundingClientRect();
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
    && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const faulty = names.filter(name => {
    const own = box(name), map = box(name.closest(".map"));
    return own.height < 12 || own.left < map.left - 1 || own.right > map.right + 1
      || names.some(other => other != name && meet(own, box(other)));
  });
  return names.length ? faulty.map(name => name.textContent) : ["no names"];
}"""
LONG_WORDS = ["Donaudampfschifffahrtsgesellschaft", "desktop_computer_monitor", "электрооборудование"]
AWKWARD_NAMES = [
    *LONG_WORDS,
    "W" * 120,
    "a long name of many short words, which goes on for more than a line of a telephone's screen",
    "非常に長い日本語のクラス名で空白がひとつもないものの例です",
    "자전거",
    "دراجة نارية",
    "אופניים (ישנים)",
    "\u202eoverride",
]


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def drawn(run, table=None, summary=None, scene=None):
    table = run.table.assign(typicality=run.table_typicality()) if table is None else table
    return report.render_report(summary or run.summary, scene or run.scene, table).decode()


def test_in_chromium(shell, tiny, page):
    name, file = "<marquee>{{ 7 }}_&amp;", "\"><script>alert('x').png"
    for side in ("source", "target"):
        Path(side, "red").rename(Path(side, name))
    write_image(Path("target/yellow", file), (230, 230, 30))
    shell.succeeds("adapt source target --out run --method threshold", tiny)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := Path("run/report.html").absolute().as_uri())
    seen = page.evaluate(INSPECTOR)
    assert len(seen["images"]) > 20 and all(seen["images"])
    assert texts(page, ".counts tbody th") == [name, "blue", "green", "unknown"]
    assert {f"yellow/{file}", f"{name}/0.png"} <= set(texts(page, "figcaption .path"))
    assert (seen["dots"], seen["matrix"]) == ([49, 49], 25)
    assert (seen["deadLinks"], seen["foreign"]) == (0, 0)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator("section").first.get_attribute("id") == "verdict"
    for width in (*WIDTHS, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert layout_faults(page) == []


def awkward_report(folder, class_count):
    """Of a run with mistakes, unknowns, missed classes and answers, whose rows all have one image."""
    names = np.array([*AWKWARD_NAMES, *(f"class {n}" for n in range(class_count - len(AWKWARD_NAMES)))])
    random, each = np.random.default_rng(0), 1 if class_count > 100 else 4
    centres, codes = random.normal(size=(class_count, 32)), np.repeat(range(class_count), each)
    truth = np.where(random.random(len(codes)) < 0.3, random.permutation(codes), codes)
    for side, labels, shown in [("s", codes, codes), ("t", truth, np.maximum(codes, 2))]:
        paths = [f"{'deep/' * 4}{names[code]}/{'long' * 9}_{row}.png" for row, code in enumerate(labels)]
        features = centres[shown] + random.normal(0, 0.1, (len(codes), 32))
        np.savez(folder / f"{side}.npz", features=features, labels=names[labels], paths=paths)
    run = protoadapt.adapt(folder / "s.npz", folder / "t.npz", method="ncp")
    run = run.answer(dict(zip(run.table["path"][-2:], [f"new {LONG_WORDS[0]}", "unknown"], strict=True)))
    image = str(write_image(folder / "image.png"))
    target, examples = (
        replace(side, images=np.full(len(side), image, object))
        for side in (run.scene.target, run.scene.examples)
    )
    return drawn(run, scene=replace(run.scene, target=target, examples=examples))


@pytest.mark.parametrize("class_count", [12, 345])
def test_awkward_names_break_nothing(page, tmp_path, monkeypatch, class_count):
    monkeypatch.setattr("protoadapt.run.feature_map.MAX_POINTS_A_DOMAIN", 60)  # for speed
    page.set_content(awkward_report(tmp_path, class_count))
    assert len(texts(page, ".legend bdi")) == class_count + 1
    assert set(AWKWARD_NAMES) <= set(texts(page, ".legend bdi"))
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert layout_faults(page) == []
        assert page.evaluate(BROKEN_WORDS, LONG_WORDS) == []
        assert page.evaluate(MAP_FAULTS) == []


@pytest.fixture(scope="module")
def open_run(tmp_path_factory):
    """Classes a to d are in both domains, e and f in the source alone, and g and h in the target alone."""
    folder = tmp_path_factory.mktemp("open")
    source = write_blobs(folder / "s.npz", "abcdef", each=30)
    return protoadapt.adapt(source, write_blobs(folder / "t.npz", "abcdgh", each=30, seed=1))


def test_one_list_has_the_doubtful_images_and_groups_show_their_typical_ones(open_run, page):
    table = open_run.table.assign(confidence=0.9, typicality=np.arange(180))
    table.loc[[5, 170, 40], "confidence"] = 0.1, 0.2, 0.6999
    page.set_content(drawn(open_run, table))
    assert texts(page, "#doubtful .path") == table["path"][[5, 170, 40]].tolist()
    assert texts(page, "#doubtful em") == ["0.10", "0.20", "0.69"]
    typical = table["path"][table["unknown_group"] == 1].tolist()[::-1]
    assert texts(page, "#unknowns article:first-of-type .path") == typical[:4] + typical[-4:]


def test_answered_images_are_shown_apart(open_run, page):
    truth = dict(
        zip(open_run.table["path"], open_run.table["true_label"].replace(["g", "h"], "unknown"), strict=True)
    )
    given = {path: truth[path] for path in open_run.questions(30, random=True)}
    run = open_run.answer(given)
    run = run.answer(groups={1: "<i>lemon"})
    answered = set(run.table["path"][run.table["answered"] != ""])
    page.set_content(drawn(run))
    assert texts(page, "#verdict h2")[0].endswith(f"estimate is {run.summary.accuracy['estimate']:.0f}%.")
    assert "30 answers to random questions" in page.inner_text("#verdict")
    assert "1 new class: <i>lemon." in page.inner_text("#answers")
    assert set(texts(page, "#answers .path")) <= set(given) and not texts(page, "#answers em")
    assert "named" in page.inner_text(".counts tr:has-text('lemon')")
    assert page.evaluate(INSPECTOR)["matrix"] == 180 - len(answered)
    ranked = texts(page, ":is(#doubtful, .strips > div:not(:has(h4:text-is('answered')))) .path")
    assert len(ranked) > 32 and not answered & set(ranked)
    assert answered >= set(texts(page, "#classes article:has-text('lemon') .path")) != set()


def judged(run, doubtful=0, unknown=0, **changes):
    """The verdict on 100 unscored labels of a target of images."""
    labels = ["a"] * (100 - unknown) + ["unknown"] * unknown
    table = pd.DataFrame({"label": labels, "confidence": np.where(np.arange(100) < doubtful, 0.5, 0.9)})
    counts = dict.fromkeys(run.summary.target_counts, 0) | {"a": 100 - unknown}
    plain = {"target": "photos", "scored": 0, "scores": {}, "unknown": unknown, "target_counts": counts}
    return verdict(replace(run.summary, **plain | changes), table.assign(answered=""))


def estimate(percent, low):
    return {"accuracy": {"estimate": percent, "low": low, "high": 100, "answers": 30}}


@pytest.mark.parametrize(
    ("case", "doubt", "headline", "command"),
    [
        ({"doubtful": 2}, Doubt.LITTLE, "Few labels", "export"),
        ({"doubtful": 15}, Doubt.SOME, "Some labels", "review"),
        ({"doubtful": 40}, Doubt.MUCH, "Many labels", "review"),
        ({"method": "ncp"}, Doubt.UNMEASURED, "not known yet", "review"),
        ({"unknown": 40}, Doubt.LITTLE, "Few labels", "review"),
        ({"unknown": 40, "doubtful": 40, "openness": 0.3}, Doubt.MUCH, "Many", "--no-allow-unknown"),
        ({"unknown": 40, "doubtful": 40, "openness": 0.3, "answered": 1}, Doubt.MUCH, "Many", "review"),
        ({"doubtful": 40, "target": "t.npz"}, Doubt.MUCH, "Many labels", "--answers"),
        ({"warnings": ["It has collapsed."]}, Doubt.MUCH, "looks degenerate", "review"),
        ({"scored": 100, "scores": {"score": 59}}, Doubt.MUCH, "accuracy is 59.0%", "review"),
        ({"scored": 3, "scores": {"score": 100}, "doubtful": 40}, Doubt.MUCH, "Many labels", "review"),
        (estimate(100, 90.5) | {"doubtful": 40}, Doubt.LITTLE, "Between 90% and", "export"),
        (estimate(100, 55), Doubt.SOME, "Between 55% and 100%", "review"),
        (estimate(60, 43) | {"method": "ncp"}, Doubt.MUCH, "Between 43% and", "review"),
    ],
)
def test_the_verdict_goes_by_the_best_evidence(open_run, case, doubt, headline, command):
    found = judged(open_run, **case)
    assert found.doubt == doubt and headline in found.headline and command in found.command.split()


def test_many_unknowns_get_a_reason_and_a_next_step(open_run):
    reason = judged(open_run, unknown=40).reasons[1]
    assert all(words in reason for words in ("40% of", "too unlike", "no image got b, c, d and 2 more"))
    assert "--no-allow-unknown" in reason
    assert "--method ncp" in judged(open_run, unknown=40, method="threshold", params={}).reasons[0]
    closed = judged(open_run, unknown=40, scored=100, scores={"score": 59, "known": 59})
    assert "nothing is new" in closed.reasons[1] and "--no-allow-unknown" in closed.command


def test_no_class_is_said_to_be_absent(open_run):
    table = open_run.table.assign(true_label=open_run.table["true_label"].replace("g", "e"))
    assert open_run.summary.absent_classes == ["e", "f"]
    assert verdict(open_run.summary, table).missing == [
        "Missed, though present by the target's own labels: e.",
        "Not found, so either not in the target or not recognised there: f.",
    ]
    assert "absent" not in drawn(open_run).lower()


def test_a_run_with_every_image_answered_has_nothing_in_doubt(open_run):
    run = open_run.answer(dict(zip(open_run.table["path"], open_run.table["label"], strict=True)))
    assert "You have answered every image." in (page := drawn(run)) and 'id="doubtful"' not in page


def test_the_command_takes_any_folder(open_run):
    found = judged(open_run, doubtful=40)
    assert shlex.split(found.command_for("my {run}; 2")) == ["protoadapt", "review", "my {run}; 2"]
    assert not found.command_for("-run").split()[-1].startswith("-")


def test_the_verdict_is_quick_to_import():
    code = "import sys, protoadapt.run.verdict; print(*{'numpy', 'pandas'} & set(sys.modules))"
    assert python(code, check=True).stdout.strip() == ""


def test_the_benchmark_judges_no_family_by_its_own_cuts():
    def run(family, doubtful, wrong):
        return Labelled(family, np.where(np.arange(100) < doubtful, 0.4, 1), np.arange(100) >= wrong)

    runs = [run("a", share, share) for share in (1, 5, 30, 40)] + [run("b", 1, 60), run("b", 50, 0)]
    signs = judged_by_other_families(runs)
    assert signs["doubt"][signs["family"] == "b"].tolist() == [Doubt.LITTLE, Doubt.MUCH]
    assert Doubt.MUCH not in signs["doubt"][signs["family"] == "a"].tolist()


def page_for(shell, options="--method ncp"):
    said = shell.succeeds("adapt s.npz t.npz --out run", options)
    return html.unescape(Path("run/report.html").read_text(encoding="utf-8")), said


def test_a_sound_result_shows_missing_classes_and_groups_and_no_warning(shell):
    write_blobs(Path("s.npz"), "abcdef", each=30)
    write_blobs(Path("t.npz"), "abcdgh", each=30, seed=1)
    page, said = page_for(shell, "--no-score")
    assert "not recognised there: e, f." in page and "group 1" in page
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
    assert page.partition('id="classes"')[2].count("<figure") == 6
