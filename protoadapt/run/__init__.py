"""One source and one target: the Python API, which the command line and the pipeline call.

This file imports nothing, so that `--help` can show the default at once.
"""

DEFAULT_METHOD = "consensus"

PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE = "predictions.csv", "report.html", "summary.json"
RESULT_FILES = (PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE)
MODEL_FOLDER = "model"
MODEL_FILE, STATE_FILE, WEIGHTS_FILE = "model.json", "state.safetensors", "backbone.safetensors"
MODEL_FILES = tuple(f"{MODEL_FOLDER}/{name}" for name in (MODEL_FILE, STATE_FILE, WEIGHTS_FILE))
ANSWERS_FILE = "answers.csv"
STATE_FOLDER = "state"  # what answers and exports need
STATE_FILES = SCENE_FILE, FIT_FILE = f"{STATE_FOLDER}/scene.json", f"{STATE_FOLDER}/fit.npz"
RUN_FILES = (*RESULT_FILES, *MODEL_FILES, ANSWERS_FILE, *STATE_FILES)
