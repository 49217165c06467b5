"""Train, vote and ship span extractors from one TOML manifest."""

__version__ = "0.1.0"
