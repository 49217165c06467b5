"""Stored results: fingerprints, entries, step folders, cleaning and migration."""
