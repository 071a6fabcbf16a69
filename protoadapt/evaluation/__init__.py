"""Scoring, the only place that sees target labels."""
