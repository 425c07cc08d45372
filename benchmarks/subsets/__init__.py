"""Benchmarks of subset selection: run time, and how well a subset ranks configurations."""
