"""The built-in data set: printed digits against handwritten ones, made without any download."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits

IMAGES_A_CLASS = 60
SIDE = 64
FONTS = (
    "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-Bold",
    "DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol",
    "STIXGeneralItalic", "cmr10", "cmss10", "cmtt10",
)  # fmt: skip


def write_digits(folder: Path) -> None:
    """Write `<domain>/<digit>/<n>.png`, the same pixels on every call."""
    for domain, draw in {"printed": _printed, "handwritten": _handwritten}.items():
        for digit in range(10):
            class_folder = folder / domain / str(digit)
            class_folder.mkdir(parents=True)
            for number, small in enumerate(draw(digit)):
                small.resize((SIDE, SIDE), Image.Resampling.BICUBIC).save(class_folder / f"{number:02}.png")


def _handwritten(digit: int) -> Iterator[Image.Image]:
    scans = load_digits()
    of_digit = scans.images[scans.target == digit]
    for scan in np.random.default_rng(digit).permutation(of_digit)[:IMAGES_A_CLASS]:
        yield Image.fromarray(np.round(scan * 255 / 16).astype(np.uint8))


def _printed(digit: int) -> Iterator[Image.Image]:
    random = np.random.default_rng(digit)
    for _ in range(IMAGES_A_CLASS):
        font_file = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{random.choice(FONTS)}.ttf")
        page = Image.new("L", (128, 128))
        ImageDraw.Draw(page).text(
            (64, 64),
            str(digit),
            fill=255,
            font=ImageFont.truetype(font_file, 72),
            anchor="mm",
            stroke_width=int(random.integers(1, 4)),
        )
        tilted = page.rotate(random.uniform(-12, 12), Image.Resampling.BILINEAR)
        ink = tilted.crop(tilted.getbbox())
        # Like the handwritten scans: full height, centred, proportions kept.
        square = Image.new("L", (max(ink.size),) * 2)
        square.paste(ink, ((square.width - ink.width) // 2, (square.height - ink.height) // 2))
        yield square.resize((8, 8), Image.Resampling.BOX)
