"""Adapters from a model to Python lists, DataFrames and files."""
