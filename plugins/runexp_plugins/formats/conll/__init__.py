"""Token files: a token and its tags on each line, and a blank line after each sentence."""

from runexp_plugins.formats.conll.columns import claim
from runexp_plugins.formats.conll.reader import read
from runexp_plugins.formats.conll.writer import write

EXTENSIONS = (".conll", ".conllu", ".bio", ".iob", ".iob2", ".bmes")

__all__ = ["EXTENSIONS", "claim", "read", "write"]
