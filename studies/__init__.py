"""Replications of the experiments in the SubStrat and warm-start papers."""
