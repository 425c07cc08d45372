"""Scalability benchmarks: large tables, multiple cores and GPU training."""
