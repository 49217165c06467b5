"""Scoring, voting and results tables. Nothing here imports torch."""
