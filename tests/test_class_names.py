"""Class names as evidence, and in place of a source. The tiny model's texts say nothing of its images."""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import protoadapt
from protoadapt.data import Samples
from protoadapt.data.descriptions import read_classes
from protoadapt.errors import InputError
from protoadapt.features import Recipe, words
from protoadapt.features.extractor import Extractor
from protoadapt.features.texts import TextEmbedder
from protoadapt.features.words import prompt, word_vectors
from protoadapt.methods.consensus import Consensus
from protoadapt.run import RESULT_FILES
from protoadapt.run.summary import diagnose
from protoadapt.stages import extract
from tests.support import blobs, python, read_rows, write_blobs, write_classes, write_hugging_face_model
from tests.test_stages import declare, run_methods, run_stages

NOUNS = ["=sum", "lemon", "teapot"]
COMMON_NOUNS = words._common_nouns


@pytest.fixture(autouse=True)
def few_nouns(monkeypatch):
    monkeypatch.setattr(words, "_common_nouns", lambda _: NOUNS)


@pytest.fixture
def backbone(shell, tiny_siglip):
    write_classes(Path("source"))
    write_classes(Path("target"), first_seed=100)
    return f"--backbone {tiny_siglip} --device cpu"


@pytest.fixture
def problems(monkeypatch):
    """Gains the problem of each fit of consensus."""
    seen, fit_many = [], Consensus.fit_many
    monkeypatch.setattr(
        Consensus, "fit_many", lambda fits: seen.extend(each for _, each in fits) or fit_many(fits)
    )
    return seen


@pytest.fixture
def verdict(monkeypatch):
    """Attributes put here replace those that consensus fitted."""
    attributes, state = {}, Consensus.fitted_state
    monkeypatch.setattr(
        Consensus,
        "fitted_state",
        lambda self: state(self) | {name: np.asarray(value) for name, value in attributes.items()},
    )
    return attributes


def vectors_of(folder, *things):
    extractor = Extractor(Recipe(str(folder)))
    return extractor.text_vectors([f"a photo of {thing}." for thing in things])


def results(folder):
    return {name: Path(folder, name).read_bytes() for name in (*RESULT_FILES, "model/state.safetensors")}


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("Back_Pack", "", "a back pack"),
        ("AlarmClock", "", "a alarm clock"),
        ("USBCable", "", "a usb cable"),
        ("Granny-Smith", "", "a granny smith"),
        ("T-shirt", "", "a t-shirt"),
        ("iPhone", "", "a iphone"),
        ("A", "", "a a"),
        ("7", "", "a 7"),
        ("punchers", "hole punch", "a hole punch"),
        ("punchers", "A hole punch.", "a hole punch"),
        ("7", "the digit 7", "the digit 7"),
        ("x", "a photo of an ant", "an ant"),
        ("x", "anteater", "a anteater"),
    ],
)
def test_the_prompt(name, description, expected):
    assert prompt(name, description) == f"a photo of {expected}."


def test_the_nouns_are_imagenets_without_insults(tiny_siglip, monkeypatch):
    monkeypatch.setattr(TextEmbedder, "single_tokens", lambda _, lemmas: set(lemmas) - {"cupcake"})
    nouns = set(COMMON_NOUNS(Extractor(Recipe(str(tiny_siglip))).text_embedder))
    assert {"golden retriever", "giraffe", "person", "woman", "anchor"} <= nouns
    assert not nouns & {"cupcake", "crazy", "inferior", "homeless", "alcoholic", "homo", "eskimo dog"}


def test_the_nouns_are_embedded_once_and_announced(tiny_siglip, capsys, computed):
    extractor = Extractor(Recipe(str(tiny_siglip)))
    first, again = (word_vectors(["dog", "cat"], extractor) for _ in range(2))
    assert capsys.readouterr().err.count("Embedding 3 common nouns") == 1
    assert first.noun_vectors is again.noun_vectors and len(computed) == 5
    assert np.array_equal(
        first.name_vectors(["dog", "cat", "dog"]), vectors_of(tiny_siglip, "a cat", "a dog")
    )
    assert extractor.text_embedder.single_tokens(["a", "cat"]) == {"a"}  # its tokens are letters


def test_every_form_of_the_classes_reads_alike(shell):
    Path("names").write_bytes("\ufeff cat \r\n\r\ndog:  a puppy\r\n  \r\n4:3\r\n".encode())
    expected = {"cat": "", "dog": "a puppy", "4:3": ""}
    forms = ["names", Path("names"), "cat, dog: a puppy,4:3,", ["cat", {"dog": "a puppy"}, "4:3"]]
    for form in [*forms, expected | {"cat": None}]:
        assert read_classes(form)[1] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give a labelled source and then the target, or name the classes"),
        ("--classes red", "only 'red'; with no source, give at least two"),
        ("--classes names.txt", "names.txt has a class twice: 'red' and 'Red'"),
        ("--classes missing.txt", "cannot read the classes from missing.txt"),
        ("--classes red,Unknown", "a class called 'Unknown'"),
        ("--classes 0:zero,1", "'1' does not say what its images show"),
        ("--classes red:paint,blue:paint", "'red' and 'blue' are described alike"),
        ("--classes red,:paint", "a class with no name"),
        ("--classes red,blue --finetune --crop", "fine-tuning trains on labelled images"),
        ("--classes red,blue --method cpr", "cpr needs a source"),
        ("--classes red,blue --backbone resnet50", "resnet50 has no text tower"),
        ("--classes gren:grass source", "'gren', which is no source class (did you mean green?)"),
    ],
)
def test_bad_classes_are_refused_before_any_extraction(shell, backbone, computed, options, message):
    Path("names.txt").write_text("red\nRed\n")
    assert message in shell.fails("adapt", backbone, options, "target --out run")
    assert not computed


def test_a_source_gets_its_names_and_descriptions_from_images_and_feature_files(
    shell, backbone, tiny_siglip, problems
):
    shell.succeeds("adapt source target --out images --classes Green:lawn", backbone)
    for side in ("source", "target"):
        shell.succeeds(f"extract {side} --out {side}.npz", backbone)
    shell.succeeds("adapt source.npz target.npz --out files --classes Green:lawn")
    assert len(problems) == 2
    for problem in problems:
        assert np.array_equal(problem.name_vectors, vectors_of(tiny_siglip, "a blue", "a lawn", "a red"))
        assert np.array_equal(problem.noun_vectors, vectors_of(tiny_siglip, *(f"a {each}" for each in NOUNS)))
    summary = protoadapt.load("files").summary
    assert summary.descriptions == {"green": "lawn"} and 0 <= summary.name_trust <= 1
    said = shell.succeeds("adapt source.npz target.npz --out ncp --classes green:lawn --method ncp")
    assert "descriptions went unused" in said


def test_a_lists_numbers_are_named_by_their_folders(shell, backbone, tiny_siglip, problems):
    lines = [f"source/{name}/{n}.png {code}" for code, name in enumerate(["red", "blue"]) for n in range(8)]
    Path("list.txt").write_text("\n".join(lines))
    shell.succeeds("adapt list.txt target --out run --classes blue:sky", backbone)
    assert np.array_equal(problems[0].name_vectors, vectors_of(tiny_siglip, "a red", "a sky"))


def test_a_text_tower_that_is_gone_or_another_is_done_without(shell, backbone, tiny_siglip, problems):
    folder = shutil.copytree(tiny_siglip, Path("model").absolute())
    for side in ("source", "target"):
        shell.succeeds(f"extract {side} --out {side}.npz --backbone", folder)
    for change, cause in [
        (lambda: write_hugging_face_model(folder, seed=1), "made with other weights"),
        (lambda: shutil.rmtree(folder), "no config.json"),
    ]:
        change()
        shell.succeeds("adapt source.npz target.npz --out run --overwrite")
        (note,) = protoadapt.load("run").summary.notes
        assert "went unused" in note and cause in note and problems[-1].name_vectors is None
        assert cause in shell.fails("adapt --classes red,blue target.npz --out alone")


@pytest.mark.parametrize("method", ["consensus", "ncp"])
def test_names_alone_give_the_same_run_on_every_front(shell, backbone, tiny_siglip, problems, method):
    Path("names.txt").write_text("red\nblue: the sky, by day\n")
    own = {"shop": {"classes": "names.txt", "target": "target"}}
    run_stages(declare(own, methods=[method, "cpr"], seeds=[0], backbone=str(tiny_siglip), weights={}))
    shell.succeeds(f"adapt --classes names.txt target --out command --method {method}", backbone)
    classes = {"red": None, "blue": "the sky, by day"}
    run = protoadapt.adapt(
        classes=classes, target="target", method=method, backbone=tiny_siglip, device="cpu"
    )
    run.save("api")
    assert results("api") == results("command") == results(f"data/predictions/shop/closed-{method}")
    assert [row["method"] for row in read_rows("metrics/tasks.csv")] == [method]
    assert len(problems) == 3 * (method == "consensus")  # the pipeline's run found its fit done
    for problem in problems:
        assert problem.y.tolist() == ["blue", "red"] and np.array_equal(problem.X, problem.name_vectors)
        assert np.array_equal(problem.X, vectors_of(tiny_siglip, "the sky, by day", "a red"))
    loaded = protoadapt.load("api")
    assert (loaded.summary.sources, loaded.summary.scored) == ([], 24)
    pd.testing.assert_frame_equal(loaded.predictions, run.predictions)
    assert loaded.predict("target")["label"].isin([*classes, "unknown"]).sum() == 24


def test_the_pipeline_refits_for_a_changed_description_and_names_the_catalogues_classes(
    shell, backbone, tiny_siglip, problems
):
    chosen = {"methods": ["consensus"], "seeds": [0], "backbone": str(tiny_siglip), "weights": {}}
    manifests = set()
    for description in ("lawn", "lawn", "leaf"):
        own = {"shop": {"source": "source", "target": "target", "classes": {"green": description}}}
        run_stages(declare(own, **chosen))
        manifests.add(Path("data/manifests/shop.json").read_bytes())
    assert len(problems) == len(manifests) == 2
    split = {"digits": {"closed": {"shared": ["3", "7"]}}}
    extract.main(params := declare({}, datasets=["digits"], splits=split, **chosen), "digits")
    run_methods(params, "digits")
    assert np.array_equal(problems[-1].name_vectors, vectors_of(tiny_siglip, "a 3", "a 7"))


@pytest.mark.slow
def test_cached_names_import_nothing_heavy(shell, backbone):
    shell.succeeds("extract target --out target.npz", backbone)
    shell.succeeds("adapt source target --out first", backbone)
    commands = [
        f"adapt source target --out again {backbone}",
        "adapt --classes red,blue target.npz --out alone --device cpu",
    ]
    script = (
        "HEAVY = {'torch', 'timm', 'transformers'}; "
        "import sys; from protoadapt.cli import app; [app(each.split(), standalone_mode=False) "
        "for each in sys.argv[1:]]; sys.exit(' '.join(HEAVY & set(sys.modules)) or 0)"
    )
    ended = python(script, *commands)
    assert (ended.returncode, ended.stdout.count("Wrote")) == (0, 2), ended.stderr
    assert results("again") == results("first")


def test_groups_are_named_everywhere(shell, backbone, verdict):
    Path("source/red").rename("source/=<b>")
    groups = np.repeat([-1, 0, 1], [15, 3, 6])
    verdict |= {"unknown_groups_": groups, "transduction_": np.where(groups < 0, "blue", "unknown")}
    verdict |= {"group_nouns_": [1, 0], "group_classes_": ["blue", "=<b>"], "absent_classes_": ["green"]}
    Path("target/empty.png").touch()
    said = shell.succeeds("adapt source target --out run --skip-unreadable", backbone)
    assert "group 2: 6 images, perhaps '=sum', nearest to =<b>\n  group 1: 3 images, perhaps 'lemon'" in said
    summary = json.loads(Path("run/summary.json").read_bytes())
    largest = {"unknown_group": 2, "suggested_name": "=sum", "nearest_class": "=<b>", "size": 6}
    assert (summary["groups"][0], summary["absent_classes"]) == (largest, ["green"])
    cells = {tuple(row.values())[3:6] for row in read_rows("run/predictions.csv")}
    assert cells == {("", "", ""), ("1", "lemon", "blue"), ("2", "'=sum", "'=<b>")}
    assert set(protoadapt.load("run").predictions["suggested_name"]) == {"", "lemon", "=sum"}
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "perhaps “=sum”" in page and "nearest to <bdi>=&lt;b&gt;</bdi>" in page
    assert "by the target&#39;s own labels: green." in page and "come close: =&lt;b&gt;." in page


@pytest.mark.parametrize(
    ("openness", "option", "warning"),
    [
        (0.05, "", None),
        (0.1, "", "rerun with --no-allow-unknown"),
        (0.9, "", "in doubt whether the target holds anything new"),
        (0.95, "", None),
        (0.5, "--no-allow-unknown", None),
        (0.95, "--no-allow-unknown", "You said that nothing in the target is new"),
    ],
)
def test_a_doubt_about_what_is_new_is_told(shell, verdict, openness, option, warning):
    write_blobs(Path("s.npz"), "abc")
    write_blobs(Path("t.npz"), "abc", seed=1)
    verdict["openness_"] = openness
    said = shell.succeeds("adapt s.npz t.npz --out run", option)
    summary, page = protoadapt.load("run").summary, html.unescape(Path("run/report.html").read_text("utf-8"))
    assert (summary.openness, summary.name_trust, len(summary.warnings)) == (openness, None, bool(warning))
    assert "degenerate" not in page
    assert not warning or all(warning in text for text in (said, page, summary.warnings[0]))


def test_labels_are_not_held_against_texts_nor_against_means_where_trusted_names_agree():
    (features, classes), target = blobs("abc"), blobs("bca", seed=1)[0]
    source, names = Samples.of(classes, classes, features=features), blobs("bca", each=1)[0]
    assert "labels agree" in diagnose(source, target, classes)[1][0]
    assert diagnose(source, target, classes, source_is_text=True) == ([], [])
    assert diagnose(source, target, classes, names=names) == ([], [])


@pytest.mark.parametrize(
    ("block", "message"),
    [({}, "needs a source, or the names"), ({"classes": ["cat", "dog"]}, "methods needs consensus")],
)
def test_a_declaration_that_nothing_can_label_is_refused(shell, block, message):
    with pytest.raises(InputError, match=message):
        declare({"shop": {"target": "target"} | block})
