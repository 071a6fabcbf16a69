"""Adaptation that is not told which classes are shared. docs/consensus.md explains it on one page."""

from protoadapt.methods.consensus.estimator import Consensus

__all__ = ["Consensus"]
