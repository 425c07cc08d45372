"""Warm-start benchmarks. Each module is a command whose argument is the data directory."""
