"""Utilities for arrays, time budgets, files, size limits, memory, seeds and threads."""
