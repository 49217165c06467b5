"""Token files: a token and its tags on each line, and a blank line after each sentence."""

from runexp_plugins.formats.conll.layout import detect
from runexp_plugins.formats.conll.reader import read
from runexp_plugins.formats.conll.writer import write

__all__ = ["detect", "read", "write"]
