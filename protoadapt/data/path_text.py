"""Paths as text, in the forms that other systems write. They go a folder at a time: there may be millions."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from protoadapt.data.folders import has_image_suffix
from protoadapt.data.label_studio import LOCAL_FILES_URL

ADDRESS = re.compile(rf"(?:https?://[^/]*)?{re.escape(LOCAL_FILES_URL)}(.*)|(?:file://|(?=https?://))([^?]*)")

type ByFolder = dict[str, dict[str, str]]  # for each folder, with its last slash: each path, and its name


def folded(name: str) -> str:
    """Windows ignores case and macOS the two encodings of an accent, so their lists may differ in either."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def folder_and_name(path: str) -> tuple[str, str]:
    """The folder has its last slash. Of an address, the part that names a file counts."""
    if address := ADDRESS.match(path):
        path = unquote(address[1] or address[2] or "")
    elif path.startswith("~"):
        path = os.path.expanduser(path)  # noqa: PTH111 - it never raises
    folder, slash, name = path.replace("\\", "/").rpartition("/")
    return folder + slash, name


def by_folder(paths: Iterable[str]) -> ByFolder:
    groups: ByFolder = defaultdict(dict)
    for path in dict.fromkeys(paths):
        folder, name = folder_and_name(path)
        groups[folder][path] = name
    return groups


def by_name(files: Iterable[str]) -> dict[str, list[str]]:
    """By what a path may call them: their name in any case, and an image's also without its suffix."""
    found = defaultdict(list)
    for file in files:
        found[key := folded(file[file.rfind("/") + 1 :])].append(file)
        if has_image_suffix(key):
            found[key.rpartition(".")[0]].append(file)
    return found
