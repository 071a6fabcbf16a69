"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = ["aerial", "characters", "digits", "groceries", "office31", "sketch_photo"]
ANSWER_WEIGHTS = {
    "which class": {
        "source match": 5.783,
        "name match": 9.86,
        "target match": 2.121,
        "neighbours": 0.5134,
        "answers": 2.596,
        "dissent": 4.997,
    },
    "is new": {
        "belief": 0.3557,
        "prior": 0.4223,
        "new neighbours": -3.236,
        "new cluster": 4.53,
        "surprise": 2.887,
        "named surprise": 1.343,
        "new here": 1.43,
        "new elsewhere": -0.1424,
        "core": -1.376,
        "name lead": -0.2979,
        "right": 0.7978,
        "class's belief": -0.6526,
        "class's share": 0.4943,
        "class's answers": -2.602,
        "class's cluster match": 1.183,
        "base": 0.1355,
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
