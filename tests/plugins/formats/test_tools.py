"""The exports of annotation tools."""

import csv
import io
import json

import pytest

from runexp.api import InputError

TEXT = "Ada left Elm"
ADA, ELM = (0, 3, "PER"), (9, 12, "LOC")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def region(key, name=None, to="text", text=TEXT, **changes):
    start, end, label = key
    value = {"start": start, "end": end, "text": text[start:end], "labels": [label]} | changes
    return {"id": name, "type": "labels", "from_name": "label", "to_name": to, "value": value}


def choice(name="kind", **value):
    return {"type": next(iter(value)), "from_name": name, "to_name": "text", "value": value}


def task(*results, data=None):
    return {"id": 7, "data": data or {"text": TEXT}, "annotations": [{"result": list(results)}]}


def classes(examples):
    return [e.spans and [span.label for span in e.spans] for e in examples]


def test_label_studio_choices_and_taxonomies_are_classes(read):
    tasks = task(choice(choices=["a", "B"])), task(choice(taxonomy=[["food", "soup"], ["tea"]]))
    waiting = {"data": {"text": TEXT}, "annotations": []}
    found = classes(read(lines(*tasks, task(), waiting)))
    assert found == [["a", "B"], ["food/soup", "tea"], (), None]


def test_label_studio_choices_beside_spans_are_named_and_can_be_chosen(parse, warned):
    content = lines(task(region(ELM), choice(choices=["sad"])))
    assert parse(content) == [(TEXT, [ELM])]
    assert "--class-field kind" in warned()
    assert parse(content, class_field="kind") == [(TEXT, [(0, 12, "sad")])]


def test_label_studio_regions_with_no_label_or_a_taxonomy(parse, caplog):
    path = {"id": "r", "value": {"start": 9, "end": 12, "taxonomy": [["place", "town"]]}}
    content = lines(task(region(ADA, labels=[]), region(ELM, "r", labels=[]), path))
    assert parse(content) == [(TEXT, [(9, 12, "place/town")])]
    assert "spans with no label, left out: 1" in caplog.text


@pytest.mark.parametrize("mention", ["Port Elm", "Port\\nElm", " Port\u00a0 Elm "])
def test_label_studio_mentions_may_differ_in_whitespace(parse, mention):
    result = region((3, 12, "LOC"))
    result["value"]["text"] = mention
    assert parse(lines(task(result, data={"text": "To Port\n Elm"})))[0][1] == [(3, 12, "LOC")]


@pytest.mark.parametrize(
    ("arrow", "expected"),
    [
        ({"direction": "left", "labels": ["r"]}, [(0, 3, "r", ELM)]),
        ({"direction": "bi", "labels": ["r"]}, [(0, 3, "r", ELM), (9, 12, "r", ADA)]),
        ({"direction": "right"}, [(9, 12, "relation", ADA)]),
    ],
)
def test_label_studio_relations_follow_their_arrow(parse, arrow, expected):
    relation = {"type": "relation", "from_id": "a", "to_id": "b"} | arrow
    [(_, spans)] = parse(lines(task(region(ADA, "a"), region(ELM, "b"), relation)))
    assert [key for key in spans if len(key) == 4] == expected


def test_label_studio_spans_go_to_the_text_that_they_were_drawn_on(read, parse, warned):
    data = {"title": "Bo was in Oakby", "text": TEXT}
    heading = region((0, 2, "PER"), to="heading", text=data["title"])
    content = lines(task(heading, region(ELM), data=data), task(region(ADA), data=data))
    assert [(e.id, e.text, [s.key for s in e.spans]) for e in read(content)] == [
        ("7:title", data["title"], [(0, 2, "PER")]),
        ("7:text", TEXT, [ELM]),
        ("7:title", data["title"], []),
        ("7:text", TEXT, [ADA]),
    ]
    assert parse(content, text_field="text") == [(TEXT, [ELM]), (TEXT, [ADA])]
    assert "labels on another text" in warned()


def test_label_studio_annotators_who_agree_are_read_and_others_refused(read):
    def twice(second):
        first = {"result": [choice(choices=["a"])]}
        return lines(task() | {"annotations": [first, {"result": [choice(choices=[second])]}]})

    assert classes(read(twice("a"))) == [["a"]]
    with pytest.raises(InputError, match="they disagree"):
        read(twice("b"))


@pytest.mark.parametrize(
    "text", ["s3://bucket/a.txt", "/data/local-files/?d=a.txt", "https://example.org/letters/12"]
)
def test_label_studio_urls_are_refused(read, text):
    with pytest.raises(InputError, match="URL"):
        read(lines(task(region(ELM), data={"text": text})))


def flat(number, **fields):
    return {"text": TEXT, "id": number, **fields, "annotator": 1, "annotation_id": number or None}


def as_csv(records):
    out = io.StringIO()
    writer = csv.DictWriter(out, sorted({key for record in records for key in record}))
    writer.writeheader()
    for record in records:
        writer.writerow(
            {k: json.dumps(v) if type(v) in (list, dict) else v for k, v in record.items()}
        )
    return out.getvalue()


@pytest.mark.parametrize("save", [json.dumps, as_csv])
def test_label_studio_flat_exports(read, parse, save):
    records = [flat(1), flat(2, places=[region(ELM)["value"]]), flat(0)]
    assert parse(save(records)) == [(TEXT, ()), (TEXT, [ELM]), (TEXT, None)]
    records = [flat(1, mood="up"), flat(2, mood={"choices": ["up", "odd"]})]
    records.append(flat(3, mood=[{"taxonomy": [["a", "b"]]}]))
    assert classes(read(save(records))) == [["up"], ["up", "odd"], ["a/b"]]


def test_doccano_line_ends_are_counted_as_the_spans_show(parse, warned):
    text = "To\r\nthe\r\n😀 town Elm now"
    for start in (14, 15, 16, 17):
        record = {"text": text, "label": [[start, start + 3, "x", "Elm"]]}
        if start != 15:
            assert parse(lines(record))[0][1] == [(16, 19, "x")]
    assert parse(lines({"text": "To\r\nthe Elm now", "label": [[8, 11, "x"]]}))[0][1] == [
        (8, 11, "x")
    ]
    assert not warned()
    unclear = lines({"text": "去\r\n青川市看雪", "label": [[3, 5, "x"]]})
    assert parse(unclear)[0][1] == [(3, 5, "x")]
    assert parse(unclear, crlf="one")[0][1] == [(4, 6, "x")]


def test_spaces_at_the_edges_are_trimmed_and_counted(parse, caplog):
    entities = [
        {"id": 1, "start_offset": 0, "end_offset": 4, "label": "PER"},
        {"id": 2, "start_offset": 8, "end_offset": 12, "label": "LOC"},
        {"id": 3, "start_offset": 3, "end_offset": 4, "label": "LOC"},
    ]
    relation = {"from_id": 1, "to_id": 2, "type": "r"}
    [(_, spans)] = parse(lines({"text": TEXT, "entities": entities, "relations": [relation]}))
    assert spans == [ADA, ELM, (9, 12, "r", ADA)]
    assert "trimmed of the spaces at their edges: 2" in caplog.text
    assert "nothing but spaces, left out: 1" in caplog.text


def test_prodigy_choices_beside_no_spans_are_classes(read, parse, warned):
    chosen = {"text": TEXT, "spans": [], "accept": ["sad"], "answer": "accept"}
    assert classes(read(lines(chosen, chosen | {"accept": []}))) == [["sad"], ()]
    both = chosen | {"spans": [{"start": 9, "end": 12, "label": "LOC"}]}
    assert parse(lines(chosen, both)) == [(TEXT, ()), (TEXT, [ELM])]
    assert "--class-field accept" in warned()


def test_prodigy_rejects_of_the_one_class_are_its_negatives(read, warned):
    def ask(text, label, answer):
        return {"text": text, "label": label, "answer": answer}

    answers = [ask("a", "SPAM", "accept"), ask("b", "SPAM", "reject"), ask("c", "SPAM", "ignore")]
    assert classes(read(lines(*answers))) == [["SPAM"], ()] and not warned()
    both = read(lines(*answers, ask("a", "RUDE", "accept")))
    assert classes(both) == [["RUDE", "SPAM"], ()]
    assert [example.unknown for example in both] == [(), ((0, 1, "RUDE"),)]


@pytest.mark.parametrize("mark", [{"_view_id": "ner"}, {"meta": {"score": 0.5}}])
def test_prodigy_answers_about_one_span_are_gathered_and_called_partial(read, parse, mark):
    def ask(key, answer):
        span = dict(zip(("start", "end", "label"), key, strict=True))
        return {"text": TEXT, "spans": [span], "answer": answer} | mark

    content = lines(ask(ELM, "accept"), ask((4, 8, "LOC"), "reject"), ask(ADA, "accept"))
    assert parse(content) == [(TEXT, [ADA, ELM])]
    assert read(content)[0].partial is True


def test_spacy_cats_in_a_pair_and_beside_entities(read, parse, warned):
    cats = {"sad": True, "glad": False}
    assert classes(read(json.dumps([[TEXT, {"cats": cats}]]))) == [["sad"]]
    assert parse(json.dumps([[TEXT, {"cats": cats, "entities": [ELM]}]])) == [(TEXT, [ELM])]
    assert "--class-field cats" in warned()


def test_a_rasa_example_that_lists_no_entities_has_none(parse):
    found = {"text": TEXT, "intent": "a", "entities": [{"start": 9, "end": 12, "entity": "LOC"}]}
    examples = {"common_examples": [{"text": "hi", "intent": "b"}, found], "regex_features": []}
    content = json.dumps({"rasa_nlu_data": examples})
    assert parse(content) == [("hi", ()), (TEXT, [ELM])]
    assert parse(content, class_field="intent")[0] == ("hi", [(0, 2, "b")])
