"""Adapting to a user's own images: what the command line does, as a library.

This file imports nothing heavy, so that `--help` can show the defaults at once.
"""

DEFAULT_METHOD = "consensus"
DEFAULT_BACKBONE = "dinov2-small"  # see docs/consensus.md for each backbone's scores

PREDICTIONS_FILE = "predictions.csv"
REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
MODEL_FOLDER = "model"
MODEL_FILE = "model.json"
STATE_FILE = "state.safetensors"
WEIGHTS_FILE = "backbone.safetensors"
RUN_FILES = (
    *(PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE),
    *(f"{MODEL_FOLDER}/{name}" for name in (MODEL_FILE, STATE_FILE, WEIGHTS_FILE)),
)
