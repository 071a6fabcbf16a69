"""The table of methods. Each lives in the module of its name and sees arrays only."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from protoadapt.methods.base import Adapter


class Method(NamedTuple):
    class_name: str
    stage: str  # the DVC stage that runs it
    rejects: bool = False  # can answer "unknown"
    uses_views: bool = False  # trains on weak and strong augmentations


METHODS = {
    "nn": Method("NN", "mncp"),
    "ncp": Method("NCP", "mncp"),
    "mncp": Method("MNCP", "mncp"),
    "cpr": Method("CPR", "cpr", rejects=True, uses_views=True),
    "jda": Method("JDA", "baselines"),
    "capls": Method("CAPLS", "baselines"),
    "spl": Method("SPL", "baselines"),
    "threshold": Method("Threshold", "baselines", rejects=True),
    "ovanet": Method("OVANet", "baselines", rejects=True),
    "consensus": Method("Consensus", "consensus", rejects=True),
}


def estimator_class(method: str) -> "type[Adapter]":
    return getattr(import_module(f"{__name__}.{method}"), METHODS[method].class_name)


def runs_in(method: str, setting: str) -> bool:
    """Where the target has new classes, a method that cannot reject would always score H = 0."""
    return METHODS[method].rejects or setting in ("closed", "partial")
