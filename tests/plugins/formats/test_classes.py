import json

import pytest

from runexp import InputError

CHOICES = {
    "text": "Soup",
    "options": [{"id": 1, "text": "hot"}, {"id": "x", "text": "Something else"}],
    "accept": [1, "x"],
    "answer": "accept",
}


def classes(examples):
    for example in examples:
        assert all((s.start, s.end) == (0, len(example.text)) for s in example.spans or ())
    return [None if e.spans is None else [span.label for span in e.spans] for e in examples]


def lines(*labels, key="label"):
    return "".join(json.dumps({"text": "Good soup", key: label}) + "\n" for label in labels)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('label,review\n1,"Hot, quick"\n0,NA\n,Late\n', {}, [["1"], ["0"], None]),
        ("text\tlabel\nGood soup\tvery good\nCold soup\t bad \n", {}, [["very good"], ["bad"]]),
        ("label\ttext_a\n1\t很好吃\n0\t太慢了\n", {}, [["1"], ["0"]]),
        ("text,label\na,1.0\nb,0\n", {"label_names": "no,yes"}, [["yes"], ["no"]]),
        (
            "text,label\na,E-commerce\nb,food\nc,O\nd,x\ne,y\n",
            {},
            [["E-commerce"], ["food"], ["O"], ["x"], ["y"]],
        ),
        ("text,mood\na,up\nb,down\n", {"class_field": "Mood"}, [["up"], ["down"]]),
        ("up\tGood soup\ndown\tCold\n", {"text_field": 2, "class_field": 1}, [["up"], ["down"]]),
        ("text,labels\na,x|y\nb,\nc,y\n", {"class_separator": "|"}, [["x", "y"], [], ["y"]]),
        ("text,labels\na,\"['x', 'y']\"\nb,[]\n", {}, [["x", "y"], []]),
        ("text,label\na,up\n", {"spans_field": "none"}, [None]),
        (lines(0, 1, 1.0, True, None), {}, [["0"], ["1"], ["1"], ["true"], None]),
        ("text,label\nGood soup,B\nCold,M\n", {}, [["B"], ["M"]]),
        ("id,text\n1,Soup\n", {"class_field": "mood"}, [None]),
        ("text,label\nGood soup,0 2\nCold,1\n", {"class_separator": " "}, [["0", "2"], ["1"]]),
        ("label,review\n1,Good\n0,Cold\n", {"text_field": 2, "class_field": 1}, [["1"], ["0"]]),
        ("text_a,text_b,label\na,b,1\n", {"text_field": "text_a"}, [["1"]]),
        ('{"text": "Soup", "label": "up", "answer": "accept"}\n', {}, [["up"]]),
        (json.dumps(CHOICES), {}, [["hot", "x"]]),
        (lines([[0, 9, "up"]], key="spans"), {"class_field": "mood"}, [["up"]]),
        (lines([], ["x", "y"], "x"), {}, [[], ["x", "y"], ["x"]]),
        (lines([0, 2], [1]), {"class_field": "label", "label_names": "a,b,c"}, [["a", "c"], ["b"]]),
    ],
)
def test_a_class_is_a_span_over_the_whole_text(read, content, options, expected):
    assert classes(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (lines("up", "down", [[0, 4, "x"]]), {}, "in:3: .*holds classes in this file"),
        (lines([[0, 4, "x"]], "up"), {}, "in:2: .*neither spans nor tags"),
        (lines([0, 1, 0]), {"class_field": "label"}, "in:1: .*a class twice"),
        (lines(-1), {"label_names": "a,b"}, "only 2 label names"),
        (
            'text,label,entities\na,x,\nb,y,\nc,x,"[[0, 1, ""z""]]"\n',
            {},
            'in:4: .*"entities" holds spans',
        ),
        ("text_a,text_b,label\na,b,1\n", {}, "in:2: .* are a pair"),
        ("text,label\nShop now,E-commerce\n", {}, "in:2: .*--class-field"),
        (lines("B_d E_d"), {}, "neither spans nor tags"),
        ('{"tokens": ["a", "b"], "labels": ["x", "y"]}\n', {}, "neither spans nor tags"),
    ],
)
def test_what_may_be_something_else_is_refused(read, content, options, words):
    with pytest.raises(InputError, match=words):
        read(content, **options)


def test_joined_classes_and_empty_texts_are_pointed_out(read, caplog):
    assert classes(read("text,label\na,x;y\nb,x\n,x\n")) == [["x;y"], ["x"], []]
    assert "--class-separator ';'" in caplog.text and "empty texts" in caplog.text
    read(lines("up", key="mood"), class_field="moods")
    assert 'Did you mean "mood"' in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        *((lines(f"x{j}y", "x", "y"), {}, f"--class-separator '{j}'") for j in "#； /"),
        (lines([1, 0], [0, 1]), {"class_field": "label"}, "every text has all the classes"),
        ("address,review,label\nElm,Good,1\n", {}, 'from "address", and not from "review"'),
        (lines("very good", "good", "C#", "C"), {}, None),
        (lines("up", "up"), {}, None),
    ],
)
def test_a_doubtful_reading_is_warned_of(read, caplog, content, options, words):
    read(content, **options)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert [words in warning for warning in warnings] == ([True] if words else [])
