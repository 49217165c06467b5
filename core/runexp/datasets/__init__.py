"""Corpora that have a name: public ones, and synthetic samples."""
