"""Features that were cached under decoding version 1 are served only where the pixels are still the same."""

import shutil

import numpy as np
from PIL import Image

from protoadapt.data import Samples
from protoadapt.features import cache, extractor
from protoadapt.features.decode import image_hash
from tests.support import extracted
from tests.test_deep_images import COLOUR, GREY, png, ppm, scaled, tiff

ORDINARY = [png(COLOUR), tiff(GREY), png(np.dstack([COLOUR, GREY]))]
CHANGED = [
    *(save(scaled(twin, 0, 1023, "u2")) for save in (png, ppm, tiff) for twin in (GREY, COLOUR)),
    tiff(scaled(GREY, 290, 310, "f4")),
    png(np.dstack([COLOUR, 0 * GREY])),
    png(COLOUR[:8]),
    png(COLOUR[:, :8].copy()),
]


def test_only_changed_images_are_extracted_again(tiny_recipe, tmp_path, store, computed, monkeypatch):
    files = [tmp_path / f"{number}.png" for number in range(len(ORDINARY + CHANGED))]
    for file, content in zip(files, ORDINARY + CHANGED, strict=True):
        file.write_bytes(content)
    files = list(map(str, files))
    fresh = extracted(files, tiny_recipe)
    shutil.rmtree(next(store.glob("features/v1-*")))
    wide, stale = Image.fromarray(COLOUR[:8]), np.full(fresh.features.shape[1], 7, np.float32)
    with monkeypatch.context() as earlier:
        earlier.setattr(cache, "DECODING_VERSION", 1)
        old = cache.FeatureCache(fresh.origin, cache.PLAIN)
        for image in [*files, wide]:
            old.add(image_hash(image), stale)
        old.save()

    extractor._loaded.clear()  # or a lone image would not be looked up
    lone = Samples.of(["wide"], images=np.fromiter([wide], object))
    assert (extractor.Extractor(tiny_recipe).extract_lone(lone).features != stale).any()
    computed.clear()
    found = extracted(files, tiny_recipe).features
    assert len(computed) == len(CHANGED) and (found[: len(ORDINARY)] == stale).all()
    assert np.array_equal(found[len(ORDINARY) :], fresh.features[len(ORDINARY) :])

    monkeypatch.setattr(cache, "size_if_ordinary", None)  # no file is opened for this a second time
    assert np.array_equal(extracted(files, tiny_recipe).features, found)
