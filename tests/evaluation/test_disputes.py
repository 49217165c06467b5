import pytest

from runexp import Example, Span
from runexp.evaluation.disputes import LONGEST_COUNTED, disputes


@pytest.mark.parametrize(
    ("length", "suspicion"), [(LONGEST_COUNTED, 0.78125), (LONGEST_COUNTED + 1, 0.625)]
)
def test_a_repeated_mention_adds_suspicion_unless_it_is_too_long_to_count(length, suspicion):
    right, wrong = (Example("0", "a" * length, (Span(0, length, label),)) for label in "xy")
    [dispute] = disputes([right, wrong], [[right, right]])
    assert (dispute.mistake.kind, dispute.suspicion) == ("label", suspicion)
