"""Fine-tuning as a job: decoded images and checkpoints in the store, and curves to watch meanwhile."""

from dataclasses import dataclass, field
from pathlib import Path

from protoadapt.errors import InputError
from protoadapt.features.recipe import Recipe
from protoadapt.storage import code_fingerprint

PAPER_STEPS = 10_000
OPTIONS = ("backbone_rate", "last_blocks", "compile")


@dataclass(frozen=True)
class Setup:
    """What a fine-tuning needs besides CPR's own params. Fields that do not compare change no result.

    Attributes:
        pixels: the file of `decode_once`.
        last_blocks: how many to train; 0 is the whole backbone.
    """

    recipe: Recipe
    pixels: Path
    flip: bool = True
    backbone_rate: float = 0.001
    last_blocks: int = 0
    compile: bool = False
    device: str = field(default="auto", compare=False)
    checkpoint_seconds: float = field(default=60, compare=False)

    def __post_init__(self) -> None:
        if not self.recipe.crop:
            raise InputError("fine-tuning trains on random crops, so it needs the crop turned on")

    def options(self) -> dict[str, float | int | bool]:
        return {name: getattr(self, name) for name in OPTIONS}

    def identity(self) -> list:
        """With the frozen features, which stand for the backbone's weights, all that decides a result."""
        code = code_fingerprint("features/augment.py", "features/backbones.py", "finetuning/job.py")
        return [self.pixels.name, self.recipe.image_size, self.flip, self.options(), code]
