import pytest

from runexp.api.registry import installed
from runexp.io.files import read_examples
from runexp.io.options import ReadOptions


@pytest.fixture
def read(tmp_path, caplog):
    """The examples in a file of this content."""
    caplog.set_level("INFO", "runexp")

    def call(content=None, name="in", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        return list(read_examples(tmp_path / name, installed().formats(), ReadOptions(**options)))

    return call


@pytest.fixture
def parse(read):
    """The text and spans of each of those."""

    def call(content=None, **options):
        examples = read(content, **options)
        return [(e.text, e.spans and [span.key for span in e.spans]) for e in examples]

    return call


@pytest.fixture
def warned(caplog):
    """The warnings so far, as one text."""
    return lambda: "\n".join(r.message for r in caplog.records if r.levelname == "WARNING")
