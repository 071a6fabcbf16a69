"""`params.yaml`."""

from protoadapt.params.checks import load_params
from protoadapt.params.schema import TABLE_FORMATS, Params

__all__ = ["TABLE_FORMATS", "Params", "load_params"]
