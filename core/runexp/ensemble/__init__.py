"""Ensembling by weighted vote: validating members, fitting weights, and combining spans."""
