import pytest

from runexp.api.registry import installed
from runexp.data.files import read_examples
from runexp.data.options import ReadOptions


@pytest.fixture
def parse(tmp_path, caplog):
    """The text and spans of each record in a file of this content."""
    caplog.set_level("INFO", "runexp")

    def call(content, **options):
        (tmp_path / "in").write_bytes(content.encode())
        examples = read_examples(tmp_path / "in", installed().formats(), ReadOptions(**options))
        return [(e.text, e.spans and [span.key for span in e.spans]) for e in examples]

    return call
