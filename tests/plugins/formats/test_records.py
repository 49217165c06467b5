"""The dialects of JSON, and what their offsets mean."""

import json

import pytest

from runexp.api import InputError

TEXT = "Visit Port Elm"
WORDS = TEXT.split()
READ = (TEXT, [(6, 14, "LOC")])
SPAN = {"start": 6, "end": 14, "label": "LOC"}
VALUE = {"start": 6, "end": 14, "text": "Port Elm", "labels": ["LOC"]}
RESULT = {"result": [{"value": VALUE}, {"type": "relation"}]}
ORTHS = [{"orth": w, "ner": t} for w, t in zip(WORDS, ["O", "B-LOC", "L-LOC"], strict=True)]

DIALECTS = {
    "cluener": {"text": TEXT, "label": {"LOC": {"Port Elm": [[6, 13]]}}},
    "cmeee-v2": {
        "text": TEXT,
        "entities": [{"start_idx": 6, "end_idx": 14, "type": "LOC", "entity": "Port Elm"}],
    },
    "ark-no-mention": {"text": TEXT, "label": "[{'start_idx': 6, 'end_idx': 13, 'type': 'LOC'}]"},
    "doccano-data": {"data": TEXT, "label": [[6, 14, "LOC"]]},
    "label-studio": {
        "data": {"body": TEXT},
        "annotations": [{"was_cancelled": True, "result": []}, RESULT, RESULT],
    },
    "label-studio-min": {"text": TEXT, "label": [VALUE], "annotator": 1},
    "prodigy": {
        "text": TEXT,
        "tokens": [{"text": word} for word in WORDS],
        "spans": [
            SPAN | {"token_start": 1, "token_end": 2},
            SPAN | {"start": 0, "answer": "reject"},
        ],
        "answer": "accept",
    },
    "spacy-pair": [TEXT, {"entities": [[6, 14, "LOC"]]}],
    "spacy-doc": {"text": TEXT, "ents": [SPAN], "spans": {"sc": [SPAN]}},
    "spacy-corpus": {"id": 0, "paragraphs": [{"sentences": [{"tokens": ORTHS}]}]},
    "wrapped": {"classes": ["LOC"], "annotations": [[TEXT, {"entities": [[6, 14, "LOC"]]}]]},
    "wikiann": {"tokens": WORDS, "ner_tags": ["O", "B-LOC", "I-LOC"], "spans": ["LOC: Port Elm"]},
    "token-spans": {"tokens": WORDS, "entities": [{"start": 1, "end": 3, "type": "LOC"}]},
    "token-ends": {"tokens": WORDS, "spans": [{"token_start": 1, "token_end": 2, "label": "LOC"}]},
    "token-mention": {
        "tokens": WORDS,
        "spans": [SPAN | {"start": 1, "end": 2, "text": "Port Elm"}],
    },
    "text-and-tokens": {"text": TEXT, "tokens": WORDS, "spans": [SPAN]},
    "text-token-spans": {"text": TEXT, "tokens": WORDS, "spans": [SPAN | {"start": 1, "end": 3}]},
    "pair": {"text": TEXT, "entities": [{"span": [6, 14], "type": "LOC", "name": "Elm (port)"}]},
    "length": {"text": TEXT, "entities": [{"offset": 6, "length": 8, "category": "LOC"}]},
    "comprehend": {"Text": TEXT, "Entities": [{"BeginOffset": 6, "EndOffset": 14, "Type": "LOC"}]},
    "luis": {"text": TEXT, "entities": [{"entity": "LOC", "startPos": 6, "endPos": 13}]},
    "label-first": {"text": TEXT, "annotation": [["LOC", 6, 14]]},
    "columns": {"text": TEXT, "entities": {"start": [6], "end": [14], "label": ["LOC"]}},
    "mentions": {"text": TEXT, "entities": [{"text": "Port Elm", "label": "LOC"}]},
    "mention-pairs": {"text": TEXT, "entities": [["LOC", "Port Elm"]]},
    "by-label": {"text": TEXT, "entities": {"LOC": ["Port Elm"], "PER": []}},
    "by-mention": {"text": TEXT, "entities": {"Port Elm": "LOC"}},
    "underscores": {"tokens": WORDS, "tags": ["O", "B_LOC", "I"]},
    "no-prefix": {"tokens": WORDS, "tags": ["O", "LOC", "LOC"]},
    "spaces": {"text": TEXT, "spans": [SPAN | {"start": 5}]},
    "unusual-name": {"Text": TEXT, "mentions": [SPAN]},
}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_reads_in_each_container(parse, name):
    record = DIALECTS[name]
    assert parse(lines(record, record)) == [READ] * 2
    assert parse(json.dumps([record])) == parse(json.dumps([record], indent=1)) == [READ]
    if isinstance(record, dict):
        assert parse(json.dumps(record, indent=1)) == [READ]


def test_no_answer_is_not_the_same_as_no_entities(parse, caplog):
    answers = [{"text": answer, "answer": answer} for answer in ("accept", "reject")]
    waiting = {"data": {"text": "later"}, "annotations": [], "predictions": [RESULT]}
    assert parse(lines(*answers, waiting)) == [("accept", ()), ("later", None)]
    assert "rejected or ignored, skipped: 1" in caplog.text


def test_uie_prompts_are_gathered_from_anywhere(parse):
    def ask(text, prompt, *spans):
        return {"content": text, "prompt": prompt, "result_list": spans}

    content = lines(ask(TEXT, "PER"), ask("rain", "LOC"), ask(TEXT, "LOC", SPAN))
    assert parse(content) == [READ, ("rain", ())]


def test_a_later_record_settles_the_unit_for_an_earlier_one(parse, caplog):
    doubtful = {"text": "😀去岚山看雪", "label": [[3, 5, "x"]]}
    with pytest.raises(InputError, match=r"in:1: nothing in the file shows .*--offsets"):
        parse(lines(doubtful))
    assert parse(lines(doubtful), offsets="characters")[0][1] == [(3, 5, "x")]
    telling = {"text": "😀岚山", "label": [[2, 4, "x"]]}
    assert [spans for _, spans in parse(lines(doubtful, telling))] == [[(2, 4, "x")], [(1, 3, "x")]]
    assert "offsets count UTF-16 units" in caplog.text


def test_ends_that_look_inclusive_are_pointed_out(parse, caplog):
    content = lines({"text": TEXT, "spans": [SPAN | {"end": 13}]})
    assert parse(content) == [(TEXT, [(6, 13, "LOC")])]
    assert "--ends inclusive" in caplog.text
    assert parse(content, ends="inclusive") == [READ]


def test_options_name_what_cannot_be_guessed(parse):
    numbered = lines({"tokens": WORDS, "ner_tags": [0, 1, 2]})
    assert parse(numbered, label_names="O,B-LOC,I-LOC") == [READ]
    odd = lines({"body": TEXT, "gold": [SPAN], "guess": [SPAN | {"start": 0}]})
    assert parse(odd, text_field="body", spans_field="gold") == [READ]
    assert parse(odd, text_field="body", spans_field="none") == [(TEXT, None)]


def test_a_long_text_reads_in_every_container(parse):
    text = "青川 " * 70_000
    for content in (lines({"text": text}), json.dumps([text]), f"id,text\n1,{text}", text):
        assert parse(content) == [(text, None)]


GOOD = {"text": TEXT, "spans": [SPAN | {"text": "Port Elm"}]}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"text": TEXT, "spans": [SPAN | {"end": 13, "text": "Port Elm"}]}, "ends are exclusive"),
        ({"text": "青川市东", "label": [{"start_idx": 0, "end_idx": 2, "type": "x"}]}, "--ends"),
        ({"text": TEXT, "entities": ["Bo"]}, "neither spans nor tags"),
        ({"text": TEXT, "label": [[6, 14, "a"]], "entities": [SPAN]}, "all hold labels"),
        ({"text": TEXT, "labels": [], "entities": [{"from": 6}]}, "is not a span"),
        ({"text": TEXT, "label": {"LOC": ["Oakby"]}}, "is not in its text"),
        ({"text": TEXT, "label": {"LOC": [6]}}, "is not a span"),
        ({"text": ["It is wet here", "So it was there"]}, "whole texts"),
        ({"data": [{"text": "To "}, {"text": "Elm", "entity": "LOC"}]}, "Snips"),
        ({"body": TEXT, "entities": [SPAN | {"text": "Port Elm"}]}, "--text-field"),
        ({"train": [{"text": "a"}], "test": [{"text": "b"}]}, "each list records"),
        ({"text": "ab", "label": [{"start_idx": 0, "end_idx": 9, "type": "x"}]}, "outside"),
        ({"body": TEXT}, "--text-field"),
        ({"tokens": WORDS, "ner_tags": ["O", "O"]}, "tokens number 3, but the tags 2"),
        ({"tokens": WORDS, "ner_tags": ["O", "O", "LOC"]}, "not a tag"),
        ({"data": {"text": TEXT}, "annotations": [RESULT, {"result": []}]}, "they disagree"),
        ({"data": {"text": TEXT}, "annotations": [{}]}, "label-studio"),
        (7, "not a record"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_cited(parse, record, cause):
    with pytest.raises(InputError, match=f"in:3: .*{cause}"):
        parse(lines(GOOD, GOOD, record))
    with pytest.raises(InputError, match=f"in:1: record 3: .*{cause}"):
        parse(json.dumps([GOOD, GOOD, record]))


def test_an_empty_list_under_an_unusual_name_is_labelled(parse):
    found = {"text": TEXT, "entity": [{"entity": "Port Elm", "entity_type": "LOC"}]}
    assert parse(lines(found, {"text": "rain", "entity": []})) == [READ, ("rain", ())]


@pytest.mark.parametrize(
    ("text", "mentions", "options", "starts"),
    [
        ("Elmford and Elm", ["Elm"], {}, [12]),
        ("Port Elm or Elm", ["Elm", "Port Elm"], {}, [0, 12]),
        ("Elm or Elm", ["Elm", "Elm"], {}, [0, 7]),
        ("Elm or Elm", ["Elm"], {"occurrences": "all"}, [0, 7]),
        ("Elm or Elm", ["Elm"], {"occurrences": "first"}, [0]),
    ],
)
def test_a_mention_is_placed_where_the_text_leaves_no_doubt(read, text, mentions, options, starts):
    [example] = read(lines({"text": text, "entities": {"x": mentions}}), **options)
    assert [span.start for span in example.spans] == starts


def test_a_discontinuous_span_is_counted(parse, caplog):
    parts = {"offsets": [[0, 5], [11, 14]], "type": "x", "text": ["Visit", "Elm"]}
    assert parse(lines({"text": TEXT, "entities": [parts, SPAN]})) == [READ]
    assert "parts are unknown for their label: 1" in caplog.text


def test_a_misfit_suggests_only_an_option_that_would_mend_it(parse):
    for end, is_suggested in ((13, True), (9, False)):
        wrong = {"text": TEXT, "spans": [SPAN | {"end": end, "text": "Port Elm"}]}
        with pytest.raises(InputError) as caught:
            parse(lines(GOOD, GOOD, wrong))
        assert ("--ends" in str(caught.value)) == is_suggested
