"""The review page's server. It answers only on loopback, only to its own page, and only with its token."""

import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

from flask import Flask, Response, abort, render_template, request
from werkzeug.serving import make_server

from protoadapt.config import PREDICTIONS_FOLDER
from protoadapt.errors import InputError
from protoadapt.messages import collected_notes, counted
from protoadapt.run import ANSWERS_FILE
from protoadapt.run.outputs import reviewing, settle
from protoadapt.run.result import Run
from protoadapt.run.review.rounds import Review
from protoadapt.run.review.view import MAX_GROUPS, View
from protoadapt.run.saved import SavedRun, load_with_edits
from protoadapt.run.thumbnails import thumbnail

LOOPBACK = "127.0.0.1"
SIDES = {"small": 224, "large": 800}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
NO_IMAGE = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100" width="100" height="100">'
    '<text x="50" y="54" font-size="13" font-family="sans-serif" text-anchor="middle" fill="#596577">'
    "no image</text></svg>"
)


def serve(folder: Path, root: Path | None, port: int, open_browser: bool) -> Run:
    """Until the user finishes, on the page or with Ctrl-C. It gives the run as it is then saved."""
    _refuse_the_pipelines(folder)
    settle(folder)
    SavedRun(folder, root).scene  # noqa: B018 - before a lock is written into what may be no run
    with reviewing(folder), _listening(port) as listener:
        review, token = Review(load_with_edits(folder, root), folder), secrets.token_urlsafe(24)
        turn, finished = threading.Lock(), threading.Event()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # each line would hold the token
        server = make_server(
            LOOPBACK, 0, review_app(review, token, turn, finished.set), True, fd=listener.fileno()
        )
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
        try:
            print(f"Answer at {address}\nEach answer is saved at once. Ctrl-C ends the review.", flush=True)
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            while not finished.wait(0.2):  # on Windows, Ctrl-C cannot end an endless wait
                pass
        except KeyboardInterrupt:
            pass
        finally:
            server.shutdown()
            with turn:
                review.close()
    return review.run


def review_app(review: Review, token: str, turn: threading.Lock, finish: Callable[[], None]) -> Flask:
    app, view = Flask(__package__), View(review)
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=1 << 20)
    app.jinja_env.globals.update(counted=counted, review=review, view=view, most_groups=MAX_GROUPS)
    # In every address, since a cookie would also go to each other server on this machine.
    app.url_defaults(lambda _, values: values.update(token=token))

    def html(template: str, status: int = 200, **values: object) -> Response:
        page = render_template(template, tab=request.values.get("tab", "question"), **values)
        return Response(page.encode("utf-8", "backslashreplace"), status, mimetype="text/html")

    @app.before_request
    def admit() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "This page takes no request from another site.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the whole address that protoadapt review printed, with its token.")

    @app.after_request
    def seal(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.get("/")
    def page() -> Response:
        with turn:
            return html("review.html")

    @app.get("/progress")
    def progress() -> Response:
        with turn:
            return html("progress.html")

    @app.post("/")
    def act() -> Response:
        with turn, collected_notes() as notes:
            if review.is_closed or request.form.get("step", type=int) != review.step:
                return html("review.html", 409, fault="That was not saved, as this page was out of date.")
            try:
                _act(review)
            except (InputError, OSError) as error:
                return html("review.html", 400, fault=f"That was not saved: {error}")
            response = html("review.html", notes=notes)
            if review.is_closed:
                response.call_on_close(finish)
            return response

    @app.get("/<any(source, target):side>/<int:row>/<any(small, large):size>")
    def image(side: str, row: int, size: str) -> Response:
        images = (review.run.scene.examples if side == "source" else review.run.scene.target).images
        if row >= len(images):
            abort(404)
        if images[row] is None or not (content := thumbnail(images[row], SIDES[size])):
            return Response(NO_IMAGE, mimetype="image/svg+xml")
        return Response(content, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    return app


def _act(review: Review) -> None:
    form, paths = request.form, review.run.scene.paths

    def paths_of(field: str) -> list[str]:
        return [paths[row] for row in form.getlist(field, int) if 0 <= row < len(paths)]

    match form["action"]:
        case "answer" if form["label"].strip():
            review.answer(form["label"])
        case "skip":
            review.answer("")
        case "group":
            review.answer_group(
                form.get("group", 0, int), form["label"], {*paths_of("shown")} - {*paths_of("ticked")}
            )
        case "ask" if asked := paths_of("row"):
            review.ask(asked[0])
        case "undo":
            review.undo()
        case "learn":
            review.learn()
        case "measure":
            review.learn(only_random=not review.now.only_random)
        case "finish":
            review.close()
        case _:
            raise InputError("type a name, or choose a class")


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another --port") from error


def _refuse_the_pipelines(folder: Path) -> None:
    for project in (each for each in folder.resolve().parents if (each / "dvc.yaml").is_file()):
        if folder.resolve().is_relative_to(project / PREDICTIONS_FOLDER):
            raise InputError(
                f"DVC deletes {folder} when it reruns, and your answers would go too. Copy that folder "
                f"elsewhere, review the copy, and name its {ANSWERS_FILE} as own.NAME.answers in params.yaml"
            )
