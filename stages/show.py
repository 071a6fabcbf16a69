"""Print the headline scores as a table."""

from pathlib import Path

import pandas as pd

from protoadapt.storage import read_json

if __name__ == "__main__":
    summary = read_json(Path("metrics/summary.json"))
    columns = {
        (name, setting): scores for name, settings in summary.items() for setting, scores in settings.items()
    }
    if columns:
        print("\nAccuracy (closed, partial) and H-score (open, universal), in percent:\n")
        print(pd.DataFrame(columns).to_string(na_rep="", float_format="{:.1f}".format))
    else:
        print("\nNo target has labels, so there are no scores. See metrics/tasks.csv and data/predictions.")
