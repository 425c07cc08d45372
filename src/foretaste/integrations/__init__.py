"""Integrations of the warm start with third-party hyperparameter optimization libraries."""
