"""Benchmarks of foretaste against other libraries. See docs/benchmarks.md."""
