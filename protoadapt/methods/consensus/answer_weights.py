"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""

TAUGHT_ON = ["aerial", "characters", "digits", "groceries", "office31", "sketch_photo"]
ANSWER_WEIGHTS = {
    "which class": {
        "source match": 5.411,
        "name match": 5.416,
        "target match": 2.578,
        "neighbours": 0.4814,
        "answers": 3.374,
        "dissent": 4.351,
    },
    "is new": {
        "belief": 0.3548,
        "prior": 0.4681,
        "new neighbours": -2.822,
        "new cluster": 4.262,
        "surprise": 3.1,
        "named surprise": 1.025,
        "new here": 1.565,
        "new elsewhere": -0.2058,
        "core": -1.249,
        "name lead": -0.2528,
        "right": 0.6452,
        "class's belief": -0.6234,
        "class's share": 0.3506,
        "class's answers": -2.267,
        "class's cluster match": 0.9626,
        "base": -0.01636,
    },
    "which name": {
        "no name": -1.106,
        "unknown answers": 5.471,
        "answers": 0.5205,
        "cluster answers": 1.103,
        "match": 3.526,
        "looseness": 3.903,
    },
}
