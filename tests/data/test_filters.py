import pytest

from runexp import Example, Span
from runexp.data.filters import denoise


@pytest.mark.parametrize(
    ("usual", "odd", "left"), [(10, 1, 0), (8, 1, 1), (9, 1, 1), (96, 4, 0), (95, 5, 5)]
)
def test_only_a_very_rare_label_of_a_common_mention_is_noise(usual, odd, left):
    labels = ["city"] * usual + ["road"] * odd
    train = [Example(str(i), f"{i % 10}市", (Span(0, 2, label),)) for i, label in enumerate(labels)]
    found = [span.label for example in denoise(train, ["digits"]) for span in example.spans]
    assert (found.count("road"), found.count("city")) == (left, usual + odd - left)
