"""Presentation of a fitted model: evaluation, text summaries, progress and the HTML report."""
