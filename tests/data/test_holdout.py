import pytest

from runexp.data.holdout import hold_out, spare
from runexp.errors import InputError
from runexp.records import Example
from runexp.text.normalising import normalise

# Documents of three sentences. The last ten repeat the texts of the first ten.
EXAMPLES = [Example(str(n), f"text {n % 90}", (), document=str(n // 3)) for n in range(120)]


@pytest.mark.parametrize("seed", range(5))
def test_texts_and_documents_stay_on_one_side(seed):
    train, dev = hold_out(EXAMPLES, 0.2, seed)
    assert (len(train), len(dev)) == (96, 24)
    assert not {e.text for e in train} & {e.text for e in dev}
    assert not {e.document for e in train} & {e.document for e in dev}


def test_the_seed_decides_and_the_order_does_not():
    dev = set(hold_out(EXAMPLES, 0.2, 1)[1])
    assert dev == set(hold_out(EXAMPLES[::-1], 0.2, 1)[1]) != set(hold_out(EXAMPLES, 0.2, 2)[1])


def test_texts_that_the_model_cannot_tell_apart_are_not_parted():
    with pytest.raises(InputError, match="one repeated text"):
        hold_out(EXAMPLES[10:90], 0.2, 0, ["digits"])


def test_normalising_keeps_the_length():
    assert normalise("Ｂ12栋ｘ９é", ["digits", "letters"]) == "A00栋A0é"
    assert normalise("B12", ["digits"]) == "B00"


def test_dev_keeps_runs_of_neighbours_and_spares_nothing_that_is_related_to_them():
    kept, spared = spare(EXAMPLES, 40, 0)
    assert len(kept) == 40 and len({int(example.id) // 4 for example in kept}) == 10
    assert spared and all(example.id.startswith("dev:") for example in spared)
    assert not {e.text for e in kept} & {e.text for e in spared}
    assert not {e.document for e in kept} & {e.document for e in spared}
