"""Corpora and their splits, and the changes that a manifest makes to them."""
