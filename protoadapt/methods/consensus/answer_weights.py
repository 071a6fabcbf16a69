"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = []
ANSWER_WEIGHTS = {
    "which class": {
        "surprise": 3.0,
        "target match": 3.2,
        "name match": 11.5,
        "neighbours": 0.45,
        "source match": 4.0,
        "answers": 1.0,
        "mended": 0.1,
    },
    "is new": {"new: mended": 1.0, "class: mended": -0.7, "new: cluster": 2.0, "base": -1.0},
    "which name": {"no name": 4.0, "match": 8.0},
}
