"""Benchmarks. Each times the product and its peer in one run; start them with `python -m perf.<name>`."""
