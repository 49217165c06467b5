"""Scores, significance tests and error analysis. Nothing here imports torch."""
