"""Splitting text into windows, and decoding their scores into spans. It imports no torch."""
