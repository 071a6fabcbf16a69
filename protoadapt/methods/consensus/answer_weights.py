"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = ["aerial", "characters", "digits", "groceries", "office31", "sketch_photo"]
ANSWER_WEIGHTS = {
    "which class": {
        "surprise": 1.936,
        "target match": 2.367,
        "name match": 10.52,
        "neighbours": 0.49,
        "source match": 6.159,
        "answers": 1.971,
    },
    "is new": {
        "base": -0.3332,
        "new: mended": 0.3025,
        "new: cluster": 5.399,
        "new: near": -2.238,
        "new: surprise": 4.542,
        "new: prior": 0.54,
        "new: mended share": -2.293,
        "new: cluster answers": 1.66,
        "class: mended": -0.7325,
        "class: share": 0.3689,
        "core": -1.064,
        "name lead": -0.2807,
        "strangeness": -0.2189,
        "right": 0.923,
    },
    "which name": {
        "no name": 2.748,
        "log cluster": 0.4492,
        "usual": 4.034,
        "wide match": 4.07,
        "cluster": 5.029,
    },
}
