"""Robustness checks that are too slow for the test suite: fuzzing, SIGKILL and size limits."""
