"""Gather the results into metrics files."""

from pathlib import Path

from protoadapt.evaluation.metrics_files import write_metrics
from protoadapt.params import Params
from stages import method_results, run_stage


def evaluate(params: Params) -> None:
    write_metrics(Path("metrics"), method_results(params))


if __name__ == "__main__":
    run_stage(evaluate)
