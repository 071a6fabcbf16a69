"""Paths from another machine, found among the files here by their longest tail that fits."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from protoadapt.data.folders import ABSOLUTE
from protoadapt.data.path_text import ByFolder, by_name, folded, folder_and_name
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

ASK_FOR_ROOT = "give the folder that its paths start from as the root (--root)"
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio gives the name of a file

type Tree = dict[str, list[str]]  # the images in each folder, which is absolute


@dataclass(frozen=True)
class TailSearch:
    where: str
    tree: Tree
    usual: Collection[str]  # the folders in which a tail is expected to start
    # Where no root was given: folders that say which images are meant, so that no other may stand in.
    telling: Collection[str] | None

    def find(self, wanted: ByFolder) -> dict[str, str]:
        """Leading folders are dropped until the rest fits. Paths that start alike lose as many."""
        ending_in = defaultdict(list)
        for folder in self.tree:
            parts = tuple(folded(folder).split("/"))
            for dropped in range(len(parts) + 1):
                ending_in[parts[dropped:]].append(folder)

        @cache
        def files_at(tail: tuple[str, ...]) -> dict[str, list[str]]:
            return by_name(f"{folder}/{name}" for folder in ending_in[tail] for name in self.tree[folder])

        pending = {folder: tuple(folded(folder).split("/")[:-1]) for folder in sorted(wanted)}
        found: dict[str, str] = {}
        for dropped in range(max(map(len, pending.values())) + 1):
            fits: dict[str, list[str]] = {}
            settled = set()
            for folder, parts in pending.items():
                files = files_at(parts[dropped:]) if dropped <= len(parts) else {}
                for path, name in wanted[folder].items() if files else ():
                    if fitting := files.get(key := folded(name)) or files.get(UPLOAD_PREFIX.sub("", key)):
                        fits[path] = fitting
                        settled.add(parts[:dropped])
            found |= self._undoubted(fits, dropped)
            pending = {folder: parts for folder, parts in pending.items() if parts[:dropped] not in settled}
        is_by_chance = 2 * len(found) <= sum(map(len, wanted.values()))
        if is_by_chance or len(set(found.values())) < len(set(map(folded, found))):
            return {}  # different paths must not become one file
        example = min(found)
        note(f"{self.where}: found {counted(len(found), 'image')} elsewhere: {example} is {found[example]}")
        return found

    def _undoubted(self, fits: dict[str, list[str]], dropped: int) -> dict[str, str]:
        """If one path fits twice, or might be another set's, then for all only a usual folder will do."""
        torn = (path for path, files in fits.items() if len(files) > 1)
        strayed = (path for path in islice(fits, 1) if self._loses_its_set(path, dropped))
        if not (doubted := next(chain(torn, strayed), None)):
            return {path: files[0] for path, files in fits.items()}
        found = {}
        for path, files in fits.items():
            depth = folder_and_name(path)[0].count("/") + 1 - dropped
            kept = [file for file in files if file.rsplit("/", depth)[0] in self.usual]
            if len(kept) > 1 or (not kept and path == doubted):
                which = "any of " * (len(files) > 1) + some(sorted(files))
                raise InputError(f"{self.where}: {path} is not there, and could be {which}; {ASK_FOR_ROOT}")
            if kept:
                found[path] = kept[0]
        return found

    def _loses_its_set(self, path: str, dropped: int) -> bool:
        if self.telling is None or not dropped:
            return False
        last = folded(folder_and_name(path)[0]).split("/")[dropped - 1]
        return last in self.telling or not (ABSOLUTE.match(path) or last == "..")
