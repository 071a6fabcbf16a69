"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = ["aerial", "characters", "digits", "groceries", "office31", "sketch_photo"]
ANSWER_WEIGHTS = {
    "which class": {
        "source match": 5.768,
        "name match": 5.604,
        "target match": 2.469,
        "neighbours": 0.4578,
        "answers": 3.462,
        "dissent": 3.89,
    },
    "is new": {
        "belief": 0.3684,
        "prior": 0.4326,
        "new neighbours": -2.916,
        "new cluster": 4.1,
        "surprise": 3.313,
        "named surprise": 1.106,
        "new here": 1.239,
        "new elsewhere": -0.2334,
        "core": -1.477,
        "name lead": -0.3092,
        "right": 0.7731,
        "class's belief": -0.6434,
        "class's share": 0.3983,
        "class's answers": -2.231,
        "class's cluster match": 0.9126,
        "base": 0.2811,
    },
    "which name": {
        "no name": -1.332,
        "unknown answers": 5.189,
        "answers": 0.4398,
        "cluster answers": 1.205,
        "match": 3.17,
        "looseness": 3.817,
    },
}
