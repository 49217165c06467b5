"""Scores and results as tables, and as an HTML report."""
