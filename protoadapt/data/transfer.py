"""One file over HTTP, through busy servers, dropped connections and killed runs."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import HTTPError, ProtocolError

from protoadapt.errors import InputError
from protoadapt.hashing import fingerprint
from protoadapt.messages import announce, progress
from protoadapt.storage import read_or_empty, write_json, writing_to

TIMEOUT_SECONDS = (10, 60)  # to connect, and between bytes
PAUSES_SECONDS = (0, 1, 2, 4, 8, 16)  # between tries that get no further than an earlier one
TRANSFER_ERRORS = (requests.RequestException, HTTPError)


class AnnouncedRetry(Retry):
    def sleep(self, response: Any = None) -> None:
        if response and (seconds := self.get_retry_after(response)):
            announce(f"The server is busy; trying again in {seconds:.0f} s.")
        super().sleep(response)


# Until a response begins. A host that cannot be reached gets no second try, as another source may be next.
RETRY = AnnouncedRetry(
    total=5,
    connect=0,
    read=2,
    other=0,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.5,
    retry_after_max=120,
    raise_on_status=False,
)


def download(url: str, destination: Path, verify: Callable[[Path], None]) -> None:
    """`destination` appears only once `verify` has passed it. The caller keeps other processes away."""
    transfer = Transfer(url, destination)
    with writing_to(destination):
        while True:
            transfer.complete()
            try:
                verify(transfer.file)
                break
            except InputError:
                transfer.discard()
                if not transfer.is_from_earlier_run:  # whose bytes a power cut may have spoilt
                    raise
                transfer.is_from_earlier_run = False
        transfer.file.replace(destination)
        transfer.discard()
        for leftover in destination.parent.glob(f".{destination.name}.*.partial.*"):  # of other sources
            leftover.unlink()


class Transfer:
    """The bytes so far, in a hidden file; and beside it, which version of the server's file they are of."""

    def __init__(self, url: str, destination: Path) -> None:
        self.url, self.destination = url, destination
        hidden = f".{destination.name}.{fingerprint(url)}.partial"
        self.file = destination.with_name(hidden + destination.suffix)
        self.record = destination.with_name(f"{hidden}.json")
        self.is_from_earlier_run = self.size > 0
        self.has_begun = False

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def discard(self) -> None:
        self.file.unlink(missing_ok=True)
        self.record.unlink(missing_ok=True)

    def complete(self) -> None:
        furthest, pauses = self.size, iter(PAUSES_SECONDS)
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=RETRY))
            while True:
                try:
                    return self._fetch_rest(session)
                except TRANSFER_ERRORS as error:
                    if self.size > furthest:
                        furthest, pauses = self.size, iter(PAUSES_SECONDS)
                    pause = next(pauses, None)
                    if pause is None or not self.has_begun or isinstance(error, requests.HTTPError):
                        raise
                    time.sleep(pause)

    def _fetch_rest(self, session: requests.Session) -> None:
        version = read_or_empty(self.record).get("version", "")
        start = self.size if version else 0
        headers = {"Accept-Encoding": "identity"}
        if start:
            headers |= {"Range": f"bytes={start}-", "If-Range": version}
        with session.get(self.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if start and response.status_code == requests.codes.range_not_satisfiable:
                return  # it is all here, unless the check finds otherwise
            response.raise_for_status()
            self.has_begun = True
            # Servers call a .gz file itself encoded. Any other is decoded, and so has no places to resume at.
            decode = "gzip" in response.headers.get("Content-Encoding", "") and self.file.suffix != ".gz"
            found = "" if decode else _version_in(response)
            if response.status_code == requests.codes.partial_content:
                span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
                if not span or int(span[1]) != start or found != version:  # some servers ignore If-Range
                    self.discard()
                    raise ProtocolError("the server sent another part, or a part of another file")
                total = int(span[2])
            else:
                self.discard()
                write_json(self.record, {"version": found})
                self.is_from_earlier_run, total = False, 0 if decode else response.raw.length_remaining or 0
            self._append(response, decode, total)
        if self.size < total:
            raise ProtocolError("the server sent only a part")

    def _append(self, response: requests.Response, decode: bool, total: int) -> None:
        bar = progress(desc=self.destination.name, total=total, initial=self.size, unit="B", unit_scale=True)
        with self.file.open("ab") as file, bar:
            # `read1` gives what has come. Waiting for a whole chunk would lose its start to a cut.
            while chunk := response.raw.read1(1 << 20, decode):
                bar.update(file.write(chunk))
                file.flush()


def _version_in(response: requests.Response) -> str:
    """What If-Range takes, which a weak tag is not. Empty if a change could not be noticed."""
    tag = response.headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified", "")
