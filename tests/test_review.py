"""`protoadapt review`: its guards, what it keeps, and its page in a real browser."""

import errno
import io
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
from PIL import Image
from werkzeug.serving import make_server

import protoadapt
from protoadapt.run import result
from protoadapt.run.review import rounds
from protoadapt.run.review.rounds import Review
from protoadapt.run.review.server import review_app
from protoadapt.run.saved import load_with_edits
from tests.support import CHECKOUT, blobs, labels_in, layout_faults, write_image

NASTY = "<img src=x onerror=alert(1)>{{ 7 * 7 }}\"'&amp;"


def write_run(source, target, each=12, features_of=blobs):
    """From features, whose paths lead to images. An image's folder is the number of its class."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*source, *target]))}
    for side, names, seed in (("s", source, 0), ("t", target, 1)):
        features, labels = features_of(names, each, seed)
        paths = [f"{numbers[label]}/{row % each}.png" for row, label in enumerate(labels)]
        np.savez(f"{side}.npz", features=features, labels=labels, paths=paths)
    protoadapt.adapt("s.npz", "t.npz").save("run")
    for path in paths:
        write_image(Path("images", path), (30 + 40 * (int(Path(path).parent.name) % 5), 90, 120))


@pytest.fixture
def review(shell):
    """Classes 0 to 2 are the source's, and 3 and 4 are new."""
    write_run(["ant", "bee", NASTY], ["ant", "bee", NASTY, "gnu", "hen"])
    yield (review := opened())
    review.saving.exception()


def opened():
    return Review(load_with_edits(Path("run"), Path("images")), Path("run"))


def app_of(review):
    return review_app(review, "secret", threading.Lock(), lambda: None)


def post(review, action, headers=None, **form):
    form = {"action": action, "step": review.step} | form
    return app_of(review).test_client().post("/?token=secret", data=form, headers=headers)


def truth(path):
    return ["ant", "bee", NASTY, "unknown", "unknown"][int(path[0])]


def test_every_address_needs_the_token_the_host_and_the_origin(review):
    client = app_of(review).test_client()
    for address in ("/", "/progress", "/target/0/small", "/static/review.js"):
        assert client.get(f"{address}?token=secret").status_code == 200
        for query in ("", "?token=", "?token=secre", "?token=é"):
            assert client.get(address + query).status_code == 403
        assert client.get(f"{address}?token=secret", headers={"Host": "photos.example"}).status_code == 400
    for origin in ("http://photos.example", "http://localhost:1", "null"):
        assert post(review, "skip", {"Origin": origin}).status_code == 403
    assert not Path("run/answers.csv").exists()
    assert post(review, "skip", {"Origin": "http://localhost"}).status_code == 200


def test_it_serves_only_the_runs_images_and_only_their_pixels(review):
    client = app_of(review).test_client()
    for address in (
        "/target/60/small",
        "/target/-1/small",
        "/target/0/huge",
        "/static/../server.py",
        "/answers.csv",
    ):
        assert client.get(f"{address}?token=secret").status_code == 404
    assert Image.open(io.BytesIO(client.get("/target/0/large?token=secret").data)).size == (20, 20)
    Path("images/0/0.png").write_text("a private note")
    assert "no image" in client.get("/target/0/large?token=secret").text


def test_a_stale_page_and_a_blank_name_answer_nothing(review):
    assert post(review, "answer", label="ant").status_code == 200
    assert post(review, "answer", label="bee", step=0).status_code == 409
    assert post(review, "answer", label="  ").status_code == 400
    assert list(labels_in("run/answers.csv").values()) == ["ant"]


def test_a_round_mixes_in_random_questions_until_there_are_enough(review, monkeypatch):
    monkeypatch.setattr(rounds, "ENOUGH_RANDOM", 6)
    drawn = []
    for _ in range(3):
        drawn.append(sum(each.is_random for each in review.now.waiting))
        for path, _ in review.now.waiting:
            review.answer(truth(path))
    review.close()
    assert drawn == [3, 3, 0] and protoadapt.load("run").summary.accuracy["answers"] >= 6


@pytest.mark.parametrize("restarted", [False, True])
def test_undo_goes_back_over_skips_groups_and_rounds(review, restarted):
    first, labels = review.now.waiting[0].path, Path("run/predictions.csv").read_bytes()
    review.answer("wasp")
    review.answer_group(1, "gnu", set())
    review.answer("")
    review.close()
    assert Path("run/predictions.csv").read_bytes() != labels
    review = opened() if restarted else review
    for _ in range(3):
        assert review.can_undo
        review.undo()
    review.close()
    assert not review.can_undo and review.now.waiting[0].path == first
    assert not Path("run/answers.csv").exists() and Path("run/predictions.csv").read_bytes() == labels


def test_edits_to_the_predictions_and_to_the_answers_are_taken_in(review):
    file = Path("run/predictions.csv")
    file.write_text(file.read_text().replace("3/0.png,unknown", "3/0.png,gnu"))
    review = opened()
    Path("run/answers.csv").write_text(Path("run/answers.csv").read_text() + "4/0.png,hen\n")
    review.ask("0/0.png")
    review.answer("ant")
    review.close()
    assert labels_in("run/answers.csv") == {"3/0.png": "gnu", "4/0.png": "hen", "0/0.png": "ant"}
    assert Path("run/answers.kept-1.csv").read_text().endswith("4/0.png,hen\n")
    assert protoadapt.load("run").summary.target_counts == {
        NASTY: 12,
        "ant": 12,
        "bee": 12,
        "gnu": 12,
        "hen": 12,
    }


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_is_shown_and_loses_nothing(review, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert "That was not saved" in post(review, "answer", label="ant").text and review.step == 0
    before = Path("run/predictions.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(result, "fit_as_bytes", full_disk)
        review.answer_group(1, "gnu", set())
        review.saving.exception()
        assert "could not be renewed" in app_of(review).test_client().get("/progress?token=secret").text
    assert Path("run/predictions.csv").read_bytes() == before
    review.close()
    assert list(labels_in("run/predictions.csv").values()).count("gnu") == 12


@contextmanager
def command():
    # Ctrl-C is ignored in all that a shell starts in the background, which the tests may be.
    start = "import signal, protoadapt.cli as cli; signal.signal(2, signal.default_int_handler); cli.main()"
    arguments = [sys.executable, "-c", start, "review", "run", "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()


@pytest.mark.slow
def test_a_killed_server_loses_nothing_and_a_live_one_owns_the_run(review, shell):
    with command() as (process, address):
        assert [each.laddr.ip for each in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
        assert "is open in `protoadapt review`" in shell.fails("adapt s.npz t.npz --out run --overwrite")
        assert "is open in `protoadapt review`" in shell.fails("review run")
        requests.post(address, {"action": "group", "step": 0, "group": 1, "label": "gnu"}).raise_for_status()
        requests.post(address, {"action": "answer", "step": 1, "label": "wasp"}).raise_for_status()
    assert protoadapt.load("run").summary.named_classes == ["gnu", "wasp"]
    with command() as (process, address):
        requests.post(address, {"action": "answer", "step": 0, "label": "yak"}).raise_for_status()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert {"gnu", "wasp", "yak"} < set(labels_in("run/predictions.csv").values())
    assert sorted(each.name for each in Path("run").iterdir()) == [
        *("answers.csv", "model", "predictions.csv", "report.html", "state", "summary.json")
    ]


def test_what_cannot_be_reviewed_is_named(review, shell):
    assert "holds no model" in shell.fails("review images") and not Path("images/state").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --port" in shell.fails(f"review run --port {taken.getsockname()[1]}")


@contextmanager
def shown(page, review):
    """It fails on any error in the page, and on any request that goes elsewhere."""
    server, faults = make_server("127.0.0.1", 0, app_of(review), threaded=True), []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    origin = f"http://127.0.0.1:{server.server_port}/"
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda each: each.url.startswith((origin, "data:")) or faults.append(each.url))
    page.goto(f"{origin}?token=secret")
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
    assert faults == []


def press(page, *keys):
    """A word is typed."""
    for key in keys:
        (page.keyboard.press if len(key) == 1 or key.istitle() else page.keyboard.type)(key)
        page.wait_for_selector("body:not([aria-busy=true])")


def asked(page):
    return page.inner_text("#question figcaption")


def test_the_keyboard_alone_works_the_page(page, review):
    with shown(page, review):
        first = asked(page)
        press(page, "s")
        assert labels_in("run/answers.csv") == {first: ""} and asked(page) != first
        press(page, "z")
        assert asked(page) == first and not Path("run/answers.csv").exists()
        assert page.locator("main .tiles img").count() == 8

        given = {}
        for _ in range(20):
            given[asked(page)] = label = truth(asked(page))
            press(
                page,
                str(page.locator(".choices bdi").all_inner_texts().index(label) + 1)
                if label != "unknown"
                else "u",
            )
            assert labels_in("run/answers.csv") == given
        assert re.search(
            r"(?s)\d+% to 100%.*estimate is 100%, from \d+ random answers", page.inner_text("#accuracy")
        )

        page.keyboard.press("/")
        page.keyboard.type("A NT")
        assert "answers “ant”" in page.inner_text("output")
        press(page, "Escape", "g", "1", "zebu")
        assert "makes a new class" in page.locator("output").first.inner_text()
        press(page, "Tab", "Tab", "Space", "Shift+Tab", "Enter")
        assert page.inner_text("h2") == "1 group of unknowns"
        assert list(labels_in("run/answers.csv").values()).count("zebu") == 11
        assert page.locator("#rounds li").first.inner_text().startswith("11 answers changed")

        page.focus("#finish")
        press(page, "Enter")
        assert page.inner_text("h2") == "Finished"
    assert protoadapt.load("run").summary.target_counts["zebu"] >= 11


def test_a_round_says_how_many_labels_it_changed_and_a_lost_server_is_noticed(page, review):
    review.ask("3/0.png")
    with shown(page, review):
        press(page, "/", "gnu", "Enter", "l")
        assert page.inner_text("#rounds") == "1 answer changed 11 labels"
        question = asked(page)
    press(page, "u")
    assert "does not answer" in page.inner_text("#fault") and asked(page) == question


def test_nothing_is_cut_off_with_many_long_and_foreign_names(page, shell):
    kinds = [
        "Donaudampfschifffahrtsgesellschaft" * 3,
        "とても長い日本語の名前" * 4,
        "اسم طويل جدا " * 6,
        NASTY,
    ]
    names = [f"{kinds[number % 4]} {number}" for number in range(350)]
    centres = dict(zip(names, np.random.default_rng(0).normal(size=(350, 32)), strict=True))

    def features_of(chosen, each, seed):
        labels = np.repeat(chosen, each)
        noise = np.random.default_rng(seed).normal(0, 0.1, (len(labels), 32))
        return np.array([centres[label] for label in labels]) + noise, labels

    write_run(names[:345], names[330:], each=3, features_of=features_of)
    review = opened()
    review.ask("349/0.png")
    for label in ("unknown", kinds[0], kinds[1], kinds[2]):
        review.answer(label)
    review.learn()
    review.saving.result()
    with shown(page, review):
        assert page.locator("#classes option").count() == 349
        for width in (390, 390, 1280, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            press(page, "g")
            page.wait_for_function("() => [...document.images].every(image => image.complete)")
            assert layout_faults(page) == []
