"""CPR: "Learning Classifiers of Prototypes and Reciprocal Points for Universal Domain Adaptation"."""

from protoadapt.methods.cpr.estimator import CPR

__all__ = ["CPR"]
