"""Replication of Płudowski, Zajko, Kozak and Woźnica (2024), arXiv 2403.04720."""
