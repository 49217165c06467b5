"""A published tagger's words. Most tags here are those that dslim/bert-base-NER gives."""

import numpy as np
import pytest

from runexp.io.tokens import default_tokens
from runexp.text.windows import TextRule, Window
from runexp_plugins.heads import SoftmaxOptions, bioes
from runexp_plugins.heads.lenient_decoding import SoftmaxDecoder

CONLL = ("LOC", "MISC", "ORG", "PER")


def mentions(text, tags, labels=CONLL, tokens=None):
    """`tags` has one for each position."""
    names, (pieces, offsets) = bioes.names(labels), TextRule("words").split(text)
    assert len(tags.split()) == len(offsets)
    logits = 9 * np.eye(len(names))[[names.index(tag) for tag in tags.split()]]
    logits[:, 0] += np.arange(len(logits)) / 100
    options = SoftmaxOptions(tags=tuple(name for name in names if name[0] in "OBI"))
    decoder, window = (
        SoftmaxDecoder(options, labels, False),
        Window("0", pieces, offsets, tokens=tokens, text=text),
    )
    guesses = decoder.merge_windows(
        text, [window], decoder.read_batch([window], logits[None], None)
    )
    return [text[guess.start : guess.end] for guess in guesses if guess.chosen]


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("U.N. aid", "B-ORG O I-ORG O O", ["U.N."]),
        ("in the U.S.", "O O B-LOC I-LOC I-LOC O", ["U.S."]),
        ("trans-Atlantic", "B-MISC O I-MISC", ["trans-Atlantic"]),
        ("M. Waugh", "B-PER B-PER I-PER", ["M. Waugh"]),
        ("M. Waugh", "B-PER O I-PER", ["M. Waugh"]),
        ("J.R.R. Rill", "B-PER O I-PER B-PER I-PER I-PER I-PER", ["J.R.R. Rill"]),
        ("Jean-Paul Rill", "B-PER O B-PER I-PER", ["Jean-Paul Rill"]),
        ("O'Brien of AT&T", "B-PER O I-PER O B-ORG O I-ORG", ["O'Brien", "AT&T"]),
        ("Acme Corp. rose", "B-ORG I-ORG O O", ["Acme Corp."]),
        ("St. Elm, Mo., is", "B-LOC O I-LOC O B-LOC O O O", ["St. Elm", "Mo."]),
        ("U.S.-led", "B-MISC O I-MISC O O O", ["U.S.-led"]),
        ("London-based", "B-MISC O O", ["London-based"]),
    ],
)
def test_a_word_with_punctuation_is_one_span(text, tags, expected):
    assert mentions(text, tags) == expected


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("Paris, France", "B-LOC O B-LOC", ["Paris", "France"]),
        ("Paris,France", "I-LOC O I-LOC", ["Paris", "France"]),
        ("Ada's", "B-PER O O", ["Ada"]),
        ("(Reuters)", "O B-ORG O", ["Reuters"]),
        ("to Rome.", "O B-LOC O", ["Rome"]),
        ("Rome. it is", "B-LOC O O O", ["Rome"]),
        ("Rome...", "B-LOC O O O", ["Rome"]),
        ("Rome.Oslo", "B-LOC O B-LOC", ["Rome", "Oslo"]),
        ("saw Ada. Bo left", "O I-PER O I-PER O", ["Ada", "Bo"]),
        ("Malcolm X. Then", "B-PER I-PER O O", ["Malcolm X"]),
        ("London-based", "B-LOC O O", ["London"]),
        ("Paris-Berlin", "B-LOC O B-LOC", ["Paris", "Berlin"]),
        ("then-Texas", "O O B-LOC", ["Texas"]),
        ("Ada--Bo", "B-PER O O B-PER", ["Ada", "Bo"]),
        (
            "张三-李四在青川。",
            "B-PER I-PER O B-PER I-PER O B-LOC I-LOC O",
            ["张三", "李四", "青川"],
        ),
    ],
)
def test_ordinary_punctuation_stays_outside(text, tags, expected):
    assert mentions(text, tags) == expected


def test_a_tagger_of_another_corpus_may_split_at_a_hyphen():
    assert mentions("Ada-Bo", "B-PERSON O B-PERSON", ["PERSON"]) == ["Ada", "Bo"]


def test_a_files_tokens_take_the_tag_of_their_first_piece():
    text, tags = "@Bo , Paris-Berlin Calif.", "O B-PER O B-LOC O B-ORG B-LOC O"
    assert mentions(text, tags, tokens=default_tokens(text)) == ["Paris-Berlin", "Calif."]
    assert mentions(text, tags) == ["Bo", "Paris", "Berlin", "Calif"]
    tokens = ((0, 4), (4, 5))
    assert mentions("Rome,", "B-LOC O", tokens=tokens) == ["Rome"]
