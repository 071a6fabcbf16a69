"""From images to features, through the cache. The backbone, and PyTorch, load only for what that lacks."""

import math
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from protoadapt.data import Samples
from protoadapt.errors import InputError
from protoadapt.features import Recipe, is_hugging_face
from protoadapt.features.cache import PLAIN, ROTATIONS, FeatureCache, ImageView, Missing, NoCache
from protoadapt.features.decode import from_folder, image_hash, open_rgb
from protoadapt.features.framing import Rotated, framing_of
from protoadapt.features.hub import files_stamp
from protoadapt.features.texts import TextEmbedder
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.messages import counted, note, option, progress
from protoadapt.parallel import Workers
from protoadapt.storage import read_or_empty, store_folder, write_memo, writing_to

if TYPE_CHECKING:
    from protoadapt.features.forward import Network

SHARD_IMAGES = 512
MAX_LISTED = 100  # when no image at all can be read
MAX_BYTES_IN_MEMORY = 2 << 30

_loaded: dict[str, Network] = {}  # the last one, by its identity
_version = cache(version)
_hash_at = cache(lambda path, *times: file_hash(path))


class Extractor:
    """Keeps the cache here. On Ray or several GPUs, workers that see the same files compute what it lacks."""

    def __init__(self, recipe: Recipe, workers: Workers = Workers()) -> None:
        self._asked, self._is_cached = recipe, recipe.module is None
        self.workers = workers if self._is_cached else Workers(device=workers.device)  # a module stays here
        self._weights = recipe.weights and _weights_file_hash(recipe.weights)

    @cached_property
    def recipe(self) -> Recipe:
        """With the backbone's own size and crop, where none was asked for."""
        framing = framing_of(self._asked)
        return replace(self._asked, image_size=framing.size, crop=framing.crop)

    @cached_property
    def origin(self) -> dict[str, Any]:
        """That of the last extraction by this recipe, until something has to be computed."""
        return read_or_empty(self._memo) or self._true_origin

    def has_weights(self, weights_hash: str) -> bool:
        """Whether an origin's hash is that of this backbone. Only the first answer loads it."""
        if self.origin != read_or_empty(self._memo):
            write_memo(self._memo, self.origin)
        return self.origin["weights"] == weights_hash

    @cached_property
    def text_embedder(self) -> TextEmbedder | None:
        """None with no text tower."""
        if not is_hugging_face(self._asked.backbone):
            return None
        device = "auto" if self.workers.ray_address else self.workers.device  # texts are embedded here
        return TextEmbedder.of(self._asked, self._weights, device)

    def text_vectors(self, texts: Sequence[str]) -> np.ndarray | None:
        """(n, d) float32 in the image features' space, not of unit length; None with no text tower."""
        return self.text_embedder.vectors(texts) if self.text_embedder else None

    def extract(
        self, samples: Samples, view_pairs: int = 0, flip: bool = True, rotations: bool = False
    ) -> Samples:
        """With each image's plain view, and any others asked for. An unreadable image's row is NaN."""
        views = [PLAIN, *(ImageView(kind, n, flip) for n in range(view_pairs) for kind in ("weak", "strong"))]
        passes = [views, *([view] for view in ROTATIONS * rotations)]  # a batch holds one rotation
        views = [view for together in passes for view in together]
        caches = {view: (FeatureCache if self._is_cached else NoCache)(self.origin, view) for view in views}
        rows_of, problems = _rows_by_content(samples.images)
        table = np.empty((len(samples), len(views), 0), np.float32)

        def put(image: str, view: ImageView, vector: np.ndarray) -> None:
            nonlocal table
            table = table if table.size else _unfilled((*table.shape[:2], len(vector)))
            for row in rows_of[image]:
                table[row, views.index(view)] = vector

        lacking = {view: set(rows_of) for view in views}
        images = {image: samples.images[rows[0]] for image, rows in rows_of.items()}
        for view in views:
            for image, vector in caches[view].find_images(images):
                put(image, view, vector)
                lacking[view].discard(image)
        missing = [
            Missing(image, samples.images[rows[0]], absent)
            for together in passes
            for image, rows in rows_of.items()
            if (absent := [view for view in together if image in lacking[view]])
        ]
        while missing and (cause := _why_unreadable(missing[-1].image)):  # no reason to load a backbone
            problems[rows_of[missing.pop().hash]] = cause
        if missing and self.origin != self._true_origin:
            self.origin = self._true_origin
            return self.extract(samples, view_pairs, flip, rotations)
        if self._is_cached and self.origin != read_or_empty(self._memo):
            write_memo(self._memo, self.origin)
        outcomes = progress(self._compute(missing), self.recipe.backbone, len(missing), unit=" images")
        try:
            for outcome, each in zip(outcomes, missing, strict=True):
                if isinstance(outcome, str):
                    problems[rows_of[each.hash]] = outcome
                    continue
                for view, vector in zip(each.views, outcome, strict=True):
                    caches[view].add(each.hash, vector)
                    put(each.hash, view, vector)
        finally:
            for view_cache in caches.values():
                view_cache.save()
        plain, pairs, rotated = np.split(table, [1, 1 + 2 * view_pairs], axis=1)
        paired = pairs.reshape(len(samples), view_pairs, 2, table.shape[2])
        samples = replace(samples, features=plain[:, 0], views=paired, rotated_views=rotated)
        return replace(samples, problems=problems, origin=self.origin)

    def extract_lone(self, sample: Samples) -> Samples:
        """A quick answer for one image. It is not cached, since its rounding may differ."""
        if self._identity not in _loaded:
            hashes, _ = _rows_by_content(sample.images)
            images = dict.fromkeys(hashes, sample.images[0])
            for _, vector in FeatureCache(self.origin, PLAIN).find_images(images):
                return replace(sample, features=vector[None], origin=self.origin)
        network = _network(self.recipe, self.workers.device, self._identity)
        try:
            return replace(sample, features=network.lone_vector(sample.images[0]), origin=network.origin)
        except InputError as error:
            if not _why_unreadable(sample.images[0]):  # the backbone's fault
                raise
            return replace(sample, problems=np.array([str(error)], object))

    @cached_property
    def _identity(self) -> str:
        if not self._is_cached:
            return uuid.uuid4().hex  # the same module may compute something else next time
        name = self.recipe.backbone
        # What a backbone's name stands for.
        meaning = [_version("timm"), _version("torchvision")]
        if is_hugging_face(name):
            meaning = [_version("transformers"), files_stamp(name)]
        return fingerprint(self.recipe.settings() | {"weights": self._weights}, self.workers.device, meaning)

    @property
    def _memo(self) -> Path:
        return store_folder("features") / f"origin-{self._identity}.json"

    @cached_property
    def _true_origin(self) -> dict[str, Any]:
        """The hardware that computes, which need not be this machine's, decides the device and precision."""
        ((origin, _),) = self._spread([[]])
        return origin

    def _compute(self, missing: list[Missing]) -> Iterator[np.ndarray | str]:
        if not missing:
            return
        if not self._is_cached or (not self.workers.ray_address and len(self.workers.local_gpus()) < 2):
            yield from _vectors(_network(self.recipe, self.workers.device, self._identity), missing)
            return
        missing = [each._replace(image=from_folder(Path.cwd(), each.image)) for each in missing]
        size = min(SHARD_IMAGES, -(-len(missing) // self.workers.size))
        shards = [missing[start : start + size] for start in range(0, len(missing), size)]
        for origin, outcomes in self._spread(shards):
            if origin != self.origin:
                raise InputError(f"cannot mix the features of workers that differ: {origin}, {self.origin}")
            yield from outcomes

    def _spread(self, shards: list[list[Missing]]) -> Iterator[tuple[dict[str, Any], list]]:
        work = partial(_extract_shard, self.recipe, self.workers.device, self._identity)
        return self.workers.map(work, shards, len(shards), slow=True)


def require_readable(*parts: Samples, skip: bool = False) -> None:
    """List every unreadable image: in an error, or in a note if they may be skipped."""
    causes: dict[str, str] = {}
    for unread in (part.take(part.unreadable_rows()) for part in parts):
        causes |= dict(zip(unread.file_names(), unread.problems, strict=True))
    if not causes:
        return
    lines = [f"\n  {name}: {cause}" for name, cause in causes.items()]
    problem = f"{counted(len(causes), 'image')} cannot be read"
    if any((part.problems != "").all() for part in parts):
        raise InputError(f"{problem}, which leaves none to work with:{''.join(lines[:MAX_LISTED])}")
    if not skip:
        raise InputError(
            f"{problem}. The others' features are cached, so a rerun is quick. Mend or remove these, or pass "
            f"{option('skip_unreadable')}:{''.join(lines)}"
        )
    note(f"{problem}, and so went unused:{''.join(lines)}")


def _network(recipe: Recipe, device: str, identity: str) -> Network:
    from protoadapt.features.forward import Network

    if not (network := _loaded.get(identity)):
        _loaded.clear()
        network = _loaded[identity] = Network(recipe, device)
    return network


def _extract_shard(recipe: Recipe, device: str, identity: str, shard: list[Missing]) -> tuple[dict, list]:
    network = _network(recipe, device, identity)
    return network.origin, list(_vectors(network, shard))


def _vectors(network: Network, missing: list[Missing]) -> Iterator[np.ndarray | str]:
    """To the network, a rotated view is the plain view of another image."""
    asked = [
        Missing(f"{each.hash}-{view.number}", Rotated(each.image, view.number), [PLAIN])
        if (view := each.views[0]) in ROTATIONS
        else each
        for each in missing
    ]
    return network.vectors(asked)


def _weights_file_hash(path: str) -> str:
    """Read again only if it has changed: a served model asks at every request."""
    status = Path(path).stat()
    return _hash_at(path, status.st_mtime_ns, status.st_ctime_ns)


def _rows_by_content(images: np.ndarray) -> tuple[dict[str, list[int]], np.ndarray]:
    """The rows that hold each distinct image; and for each row, why it cannot be opened."""
    rows_of: dict[str, list[int]] = {}
    problems = np.full(len(images), "", object)
    for row, image in enumerate(progress(images, "reading", unit=" images")):
        try:
            rows_of.setdefault(image_hash(image), []).append(row)
        except InputError as error:
            problems[row] = str(error)
    return rows_of, problems


def _why_unreadable(image: Any) -> str:
    try:
        open_rgb(image, 1)
    except InputError as error:
        return str(error)
    return ""


def _unfilled(shape: tuple[int, ...]) -> np.ndarray:
    """NaNs. A large array is backed by a nameless file in the store, so that memory stays flat."""
    size = 4 * math.prod(shape)
    if size <= MAX_BYTES_IN_MEMORY:
        return np.full(shape, np.nan, np.float32)
    with writing_to(folder := store_folder("features")), tempfile.TemporaryFile(dir=folder) as file:
        # Written out first: through the map, a full disk would kill the process.
        chunk = np.full(1 << 20, np.nan, np.float32).tobytes()
        file.writelines(chunk for _ in range(0, size, len(chunk)))
        file.flush()
        return np.asarray(np.memmap(file, np.float32, shape=shape))
