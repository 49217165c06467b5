"""CSV and TSV, as spreadsheets and scripts save them."""

from runexp_plugins.formats.table.header import detect
from runexp_plugins.formats.table.reader import read

__all__ = ["detect", "read"]
