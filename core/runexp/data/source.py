"""A file that is being read."""


class Source:
    """Lines of decoded text, with their place for messages."""
