import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runexp.api import Example, InputError, Span
from runexp.api.registry import installed
from runexp.io.files import read_examples, write_examples
from runexp.io.options import ReadOptions
from runexp.io.tags import SCHEMES
from runexp_plugins.formats.conll import columns


@pytest.fixture
def path(tmp_path, caplog):
    caplog.set_level(logging.INFO, "runexp")
    return tmp_path / "in.txt"


def read(path, text=None):
    if text is not None:
        path.write_text(text, "utf-8")
    return list(read_examples(path, installed().formats()))


def write(path, *examples, scheme="iob2"):
    write_examples(examples, path, installed().formats(), "conll", scheme)
    return path.read_text("utf-8")


@pytest.mark.parametrize(
    ("content", "text", "spans", "note"),
    [
        ("a O\nb I-x\n", "a b", [(2, 3, "x")], "other than B-, as in IOB1: 1, first at line 2"),
        ("a B-x\nb S-y\n", "a b", [(0, 1, "x"), (2, 3, "y")], "without an end tag: 1"),
        ("a   B-x \nb\tI-x\t\n", "a b", [(0, 3, "x")], ""),
        ('"a"\t"B-x"\n""""\t"I-x"\n', 'a "', [(0, 3, "x")], ""),
        ('"a" "B-x"\n"b" "O"\n', "a b", [(0, 1, "x")], ""),
        ('"a"\tB-x\n', '"a"', [(0, 3, "x")], ""),
        ("a B-NP\nb I-NP\n", "a b", [(0, 3, "NP")], ""),
        ("a B-NP O\nb I-NP O\n", "a b", [], "column 2 was skipped"),
        ("青 B B-x\n川 E I-x\n", "青川", [(0, 2, "x")], "column 2 was skipped"),
        ("a B\nb I\n", "a b", [(0, 3, "entity")], "no label"),
        ("a B-x _\nb I-x B-y\n", "a b", [(0, 3, "x"), (2, 3, "y")], "blank tags read as O"),
        ("a B-x B-x\n", "a", [(0, 1, "x")], "gold and predicted"),
        ("1 B-x O\n2 I-x O\n", "1 2", [(0, 3, "x")], ""),
        ("#\thttp://a\t[2009]\n1\ta\tB-x\tO\n", "a", [(0, 1, "x")], "comment lines skipped: 1"),
        ("青\tB-x\n\tO\n川\tO\n", "青 川", [(0, 1, "x")], "empty tokens"),
        ("i O\nP O\na O\nd O\n手 B-x\n机 I-x\n", "iPad手机", [(4, 6, "x")], ""),
        ("a O\nb O\n  O\nc B-x\n", "ab c", [(3, 4, "x")], ""),
        ("a\tO\nb\tO\tB-x\nc\tO\n", "a b c", [(2, 3, "x")], "further tags"),
        ('{ O\n" O\n', '{ "', [], ""),
        ("O Go\nB-x Elm\nO I\n", "Go Elm I", [(3, 6, "x")], ""),
        ("O\tGo\nLOC\tElm\n", "Go Elm", [(3, 6, "LOC")], "no prefix"),
        ("word\ttag\nGo\tO\nElm\tLOC\n", "Go Elm", [(3, 6, "LOC")], "header lines skipped"),
        ("## a\tnote\nGo\tO\nElm\tLOC\n", "Go Elm", [(3, 6, "LOC")], "comment lines skipped"),
        ("play\tO\n##ing\tB-x\n", "play ##ing", [(5, 10, "x")], ""),
        ("Go 0\nElm B-x\n", "Go Elm", [(3, 6, "x")], ""),
        ("Go o\nPort b-x\nElm i-x\n", "Go Port Elm", [(3, 11, "x")], ""),
        ("1\tPort\tLOC_B\n2\tElm\tLOC_I\n3\tis\t-\n", "Port Elm is", [(0, 8, "LOC")], ""),
        ("Port BLOC\nElm ILOC\nis O\n", "Port Elm is", [(0, 8, "LOC")], ""),
        ("Elm B-y|B-x\nBank I-y\n", "Elm Bank", [(0, 3, "x"), (0, 8, "y")], "in one cell"),
        ("Go|VB|O\n||SYM|O\nElm|NN|B-x\n", "Go | Elm", [(5, 8, "x")], "column 2 was skipped"),
        ('Go,O\n",",O\nElm,B-x\n', "Go , Elm", [(5, 8, "x")], ""),
        ("| Go | O |\n| to | O |\n| Elm | B-x |\n", "Go to Elm", [(6, 9, "x")], ""),
        ("en:Go\tO\nen:to\tO\nen:Elm\tB-x\n", "Go to Elm", [(6, 9, "x")], "without the mark"),
        ("青0\tB-x\n川1\tI-x\n东0\tO\n", "青川东", [(0, 2, "x")], "without the mark"),
        ("Go O O\nElm B-x town\nis O O\n", "Go Elm is", [(3, 6, "x")], "--tag-columns 3"),
    ],
)
def test_reading(path, caplog, content, text, spans, note):
    [example] = read(path, content)
    assert (example.text, [span.key for span in example.spans]) == (text, spans)
    assert note in caplog.text


def test_documents_tokens_and_lines(path):
    examples = read(path, "-DOCSTART- O\n\nab O\nc O\n\nd O\n-DOCSTART- O\n# note on it\ne O\n")
    assert [(e.id, e.document, e.tokens, e.line) for e in examples] == [
        ("0", "0", ((0, 2), (3, 4)), 3),
        ("1", "0", ((0, 1),), 6),
        ("2", "1", ((0, 1),), 9),
    ]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("c LOC", "not a tag"),
        ("#", "lacks a tag"),
        ("#hashtag", "lacks a tag"),
        ("#\tLOC", "not a tag"),
        ("Port Elm B-x", "has 3 columns"),
        ("c O B-x", "has 3 columns"),
    ],
)
def test_a_wrong_line_is_cited(path, last, cause):
    with pytest.raises(InputError, match=rf"in\.txt:4: .*{cause}"):
        read(path, f"a O\nb B-x\n\n{last}\n")


def test_a_tag_in_a_column_that_looked_empty_is_not_lost(path, monkeypatch):
    monkeypatch.setattr(columns, "SAMPLE_LINES", 2)
    with pytest.raises(InputError, match=r"in\.txt:3: column 3"):
        read(path, "a O _\nb O _\nc O B-x\n")


@pytest.mark.parametrize("prose", ["So do I\nIt rained all day\nGo home\n", "青川市\n\n白沙区\n"])
def test_plain_text_is_not_taken_for_tokens(path, prose):
    assert [example.text for example in read(path, prose)] == prose.splitlines()


@pytest.mark.parametrize(
    ("content", "options", "text"),
    [
        ("token\ttag\nElm\tB-x\nis\tO\n", {}, "Elm is"),
        ("Elm O B-x\nis B-y O\n", {"tag_columns": 3}, "Elm is"),
        ("B-x Elm\nO is\n", {"token_column": 2, "tag_columns": 1}, "Elm is"),
        ("Elm 1\nis 0\n", {"format": "conll", "label_names": "O,B-x"}, "Elm is"),
        ("Elm B-x\nis O\n", {"joiner": "none"}, "Elmis"),
    ],
)
def test_headers_and_overrides(path, content, options, text):
    path.write_text(content)
    [example] = read_examples(path, installed().formats(), ReadOptions(**options))
    assert (example.text, example.spans) == (text, (Span(0, 3, "x"),))


@st.composite
def sentences(draw, words, joiner):
    tokens = [*draw(st.lists(st.sampled_from(words), max_size=6)), words[0]]
    starts = [sum(len(token + joiner) for token in tokens[:at]) for at in range(len(tokens))]
    offsets = tuple((at, at + len(token)) for at, token in zip(starts, tokens, strict=True))
    ends = st.lists(st.sampled_from(offsets), min_size=2, max_size=2).map(sorted)
    keys = draw(st.lists(st.tuples(ends, st.sampled_from(["a", "b-c", "地 点"])), max_size=4))
    unique = sorted({(first[0], last[1], label) for (first, last), label in keys})
    return joiner.join(tokens), tuple(Span(*key) for key in unique), offsets


@given(
    records=st.lists(sentences(["Elm", "#", "#a", "1", "O", "B-x", "a b", "_"], " "), min_size=1)
    | st.lists(sentences(["青川", "区", " ", "\u3000", "#", "12", "\ufeff", "😀"], ""), min_size=1),
    scheme=st.sampled_from(SCHEMES),
)
def test_nested_spans_survive_writing_and_reading(path, records, scheme):
    examples = [
        Example(str(at), text, spans, tokens=tokens, document=str(at // 2))
        for at, (text, spans, tokens) in enumerate(records)
    ]
    write(path, *examples, scheme=scheme)
    assert read(path) == examples


def test_every_line_has_the_columns_of_the_deepest_record(path):
    flat = Example("0", "rain", ())
    nested = Example("1", "Elm Bank", (Span(0, 3, "LOC"), Span(0, 8, "ORG")))
    expected = "rain\tO\tO\n\nElm\tB-ORG\tS-LOC\nBank\tE-ORG\tO\n\n"
    assert write(path, flat, nested, scheme="bioes") == expected


def test_punctuation_is_parted_from_a_span_with_a_warning(path, caplog):
    assert write(path, Example("0", "Elm, wet", (Span(0, 3, "x"),))) == "Elm\tB-x\n,\tO\nwet\tO\n\n"
    assert "spacing a token file does not keep: 1" in caplog.text


def test_unlabelled_records_stay_unlabelled(path):
    write(path, Example("0", "青川市 东"), Example("1", "白沙"))
    assert [(e.text, e.spans) for e in read(path)] == [("青川市 东", None), ("白沙", None)]


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (Example("7", "Elmford", (Span(0, 3, "x"),)), "inside a word"),
        (Example("7", "Elm ford", (Span(0, 4, "x"),)), "on a space"),
        (Example("7", "Elm", (Span(0, 3, "x\ty"),)), "has a tab"),
        (Example("7", "", ()), "empty"),
        (Example("7", "Elm"), "unlabelled"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(path, example, cause):
    with pytest.raises(InputError, match=f"record 7 .*{cause}"):
        write(path, Example("0", "fine", ()), example)
    assert not list(path.parent.iterdir())


def test_a_column_of_sentence_ids_stands_in_for_blank_lines(parse):
    content = "s1 Go O\ns1 Elm B-x\ns2 It O\ns2 is O\n"
    assert parse(content) == [("Go Elm", [(3, 6, "x")]), ("It is", ())]


def test_labels_with_no_prefix_and_no_outside_are_read_once_named(parse):
    content = "青 city\n川 city\n东 side\n\n白 city\n沙 city\n"
    with pytest.raises(InputError, match="--tag-columns 2"):
        parse(content)
    assert parse(content, tag_columns=2)[0] == ("青川东", [(0, 2, "city"), (2, 3, "side")])


def conllu(*rows):
    return "".join(f"{index}\t{form}" + "\t_" * 7 + f"\t{misc}\n" for index, form, misc in rows)


def test_conllu_gives_the_text_as_it_was_written(parse):
    content = "# newdoc\n# text = Zum Elm's Hof.\n" + conllu(
        *[("1-2", "Zum", "_"), (1, "Zu", "NER=O"), (2, "dem", "_"), ("3-4", "Elm's", "_")],
        *[(3, "Elm", "NER=B-PER"), (4, "'s", "_"), ("4.1", "ghost", "_")],
        *[(5, "Hof", "SpaceAfter=No|NER=S-LOC"), (6, ".", "_")],
    )
    assert parse(content) == [("Zum Elm's Hof.", [(4, 7, "PER"), (10, 13, "LOC")])]


def test_conllu_with_no_tags_is_unlabelled_and_says_what_it_did_not_read(parse, warned):
    assert parse(conllu((1, "Go", "_"), (2, "Elm", "Entity=(e1-place-1)"))) == [("Go Elm", None)]
    assert '"Entity" in MISC' in warned()


@pytest.mark.parametrize(
    "texts",
    [
        ["나는 부산에 간다", "대전은 KTX로 멀다"],
        ["ฉันจะไปลำปาง พรุ่งนี้", "เขาอยู่ระยอง"],
        ["我们明天去青川市看一看", "Go to Port Elm", "我用iPhone 15 Pro拍照"],
    ],
)
def test_every_script_survives_writing_and_reading(path, texts):
    examples = [Example(str(at), text, (Span(0, 2, "x"),)) for at, text in enumerate(texts)]
    write(path, *examples)
    assert [(e.text, e.spans) for e in read(path)] == [(e.text, e.spans) for e in examples]
