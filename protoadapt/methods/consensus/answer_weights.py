"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = ["aerial", "characters", "digits", "groceries", "office31", "sketch_photo"]
ANSWER_WEIGHTS = {
    "which class": {
        "source match": 5.441,
        "name match": 5.399,
        "target match": 2.569,
        "neighbours": 0.4815,
        "answers": 3.383,
        "dissent": 4.376,
    },
    "is new": {
        "belief": 0.3746,
        "prior": 0.429,
        "new neighbours": -3.045,
        "new cluster": 4.208,
        "surprise": 3.167,
        "named surprise": 1.12,
        "new here": 1.756,
        "new elsewhere": -0.2151,
        "core": -1.498,
        "name lead": -0.2983,
        "right": 0.6446,
        "class's belief": -0.6189,
        "class's share": 0.3349,
        "class's answers": -2.236,
        "class's cluster match": 0.9248,
        "base": 0.1636,
    },
    "which name": {
        "no name": -1.142,
        "unknown answers": 5.416,
        "answers": 0.5344,
        "cluster answers": 1.101,
        "match": 3.49,
        "looseness": 3.858,
    },
}
