"""The manual's examples run, and its links lead somewhere."""

import re
from functools import partial

import pytest

import protoadapt
from tests.support import BACKBONE, CHECKOUT, IMAGE_SIZE, write_classes

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
CODE = {
    page.name: re.findall(r"^```python\n(.*?)```", page.read_text("utf-8"), re.M | re.S) for page in PAGES
}


@pytest.mark.parametrize("page", [name for name, blocks in CODE.items() if blocks])
def test_the_python_examples_run(page, tiny, tmp_path, monkeypatch):
    import sklearn

    for seed, folder in enumerate(["catalogue_photos", "shop_camera", "new_images"]):
        write_classes(tmp_path / folder, first_seed=10 * seed)
    backbone = {"backbone": BACKBONE, "weights": "tiny.safetensors", "image_size": IMAGE_SIZE}
    for name in ("adapt", "extract"):
        monkeypatch.setattr(protoadapt, name, partial(getattr(protoadapt, name), **backbone), raising=False)
    names = {}
    with sklearn.config_context():
        exec("\n".join(CODE[page]), names)
    assert len(names["run"].predictions if "run" in names else names["model"].transduction_) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        file = page.parent / (name or page.name)
        assert file.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                link
            )
