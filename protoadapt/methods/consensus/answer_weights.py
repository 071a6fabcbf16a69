"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = ["aerial", "characters", "digits", "groceries", "office31", "sketch_photo"]
ANSWER_WEIGHTS = {
    "which class": {
        "source match": 5.97,
        "name match": 5.576,
        "target match": 2.087,
        "neighbours": 0.4973,
        "answers": 2.762,
        "dissent": 3.553,
    },
    "is new": {
        "belief": 0.3525,
        "prior": 0.4255,
        "new neighbours": -3.196,
        "new cluster": 4.506,
        "surprise": 2.904,
        "named surprise": 1.242,
        "new here": 1.416,
        "new elsewhere": -0.141,
        "core": -1.376,
        "name lead": -0.299,
        "right": 0.8102,
        "class's belief": -0.6483,
        "class's share": 0.4925,
        "class's answers": -2.607,
        "class's cluster match": 1.164,
        "base": 0.1311,
    },
    "which name": {
        "no name": -1.52,
        "unknown answers": 5.217,
        "answers": 0.3102,
        "cluster answers": 1.316,
        "match": 2.87,
        "looseness": 3.72,
    },
}
