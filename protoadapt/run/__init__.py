"""One source and one target: the Python API, which the command line and the pipeline call.

This file imports nothing, so that `--help` can show the default at once.
"""

DEFAULT_METHOD = "consensus"

PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE = "predictions.csv", "report.html", "summary.json"
RESULT_FILES = (PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE)
MODEL_FOLDER = "model"
MODEL_FILE, STATE_FILE, WEIGHTS_FILE = "model.json", "state.safetensors", "backbone.safetensors"
RUN_FILES = (*RESULT_FILES, *(f"{MODEL_FOLDER}/{name}" for name in (MODEL_FILE, STATE_FILE, WEIGHTS_FILE)))
