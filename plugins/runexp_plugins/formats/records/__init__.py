"""Records of named fields, in any tool's dialect. JSON, JSON lines and CSV share this reader."""

from runexp_plugins.formats.records.reader import read_records

__all__ = ["read_records"]
