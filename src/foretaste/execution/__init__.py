"""Runs trials, in this process or on a Ray cluster."""
