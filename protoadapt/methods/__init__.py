"""The table of methods. Each lives in the module of its name and sees arrays only."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from protoadapt.methods.base import Adapter


class Method(NamedTuple):
    class_name: str
    rejects: bool = False  # can answer "unknown"
    uses_views: bool = False  # trains on weak and strong augmentations


METHODS = {
    "nn": Method("NN"),
    "ncp": Method("NCP"),
    "mncp": Method("MNCP"),
    "cpr": Method("CPR", rejects=True, uses_views=True),
    "jda": Method("JDA"),
    "capls": Method("CAPLS"),
    "spl": Method("SPL"),
    "threshold": Method("Threshold", rejects=True),
    "ovanet": Method("OVANet", rejects=True),
}


def estimator_class(method: str) -> "type[Adapter]":
    return getattr(import_module(f"{__name__}.{method}"), METHODS[method].class_name)
