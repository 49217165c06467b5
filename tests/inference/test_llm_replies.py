"""Reading a language model's replies, placing their mentions, and choosing what to ask."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runexp.models.placing import place
from runexp.models.prompt import read_reply, windows
from runexp.records import Unknown
from runexp.text.sampling import varied

ONE = '[{"text": "Elm", "label": "a"}]'


@pytest.mark.parametrize(
    ("content", "pairs"),
    [
        (f'```json\n{{"entities": {ONE}}}\n```', [("Elm", "a")]),
        (f'<think>{{"entities": []}}?</think>Here: {{"entities": {ONE}}} Done.', [("Elm", "a")]),
        (ONE, [("Elm", "a")]),
        ('{"entities": [{"text": 1.50, "label": "a"}]}', [("1.50", "a")]),
        ('{"entities": []}', []),
        *(
            (content, None)
            for content in (
                *(None, "", "{}", "null", "I cannot help with that []", f'{{"entities": {ONE}'),
                '{"entities": [{"text": "...", "label": "a"}]}',
                *('{"entities": {}}', '{"entities": ""}', '{"entities": ["Elm"]}'),
                *('{"entities": [{"text": null, "label": "a"}]}', '<think>{"entities": []}'),
            )
        ),
    ],
)
def test_a_reply_is_read_or_malformed(content, pairs):
    assert read_reply(content) == pairs


@pytest.mark.parametrize(
    ("text", "mentions", "marked"),
    [
        ("Aspirin or aspirin", "aspirin:a", "[Aspirin a] or [aspirin a]"),
        ("US told us", "US:a", "[US a] told us"),
        ("Apple sells apple", "apple:a|Apple:b", "[Apple b] sells [apple a]"),
        ("ASPIRIN, aspirinate", "aspirin:a", "[ASPIRIN a], aspirinate"),
        ("5 - FU in\nNew\nYork", "5-FU:a|new york:b", "[5 - FU a] in\n[New\nYork b]"),
        ("İİ Straße Cafe\u0301", "STRASSE:a|Café:b", "İİ [Straße a] [Cafe\u0301 b]"),
        ("New York, York", "York:a|New York:b", "[New York b], [York a]"),
        ("杭州市杭州路１２号", "杭州:a|杭州 路:b|12号:c", "[杭州 a]市[杭州路 b][１２号 c]"),
        ("西湖区12A座", "A座:a", "西湖区12[A座 a]"),
        ("ไปกรุงเทพวันนี้", "กรุงเทพ:a", "ไป[กรุงเทพ a]วันนี้"),
        ("Jordan left Jordan", "Jordan:a|Jordan:b", "[Jordan a] left [Jordan b]"),
        ("a heart (C++)", "art:a|:a|C++:b", "a heart ([C++ b])"),
    ],
)
def test_mentions_are_placed(text, mentions, marked):
    placed = place(text, [mention.split(":") for mention in mentions.split("|")], nested=False)
    for span in sorted(placed.spans, key=lambda span: -span.start):
        text = f"{text[: span.start]}[{text[span.start : span.end]} {span.label}]{text[span.end :]}"
    assert text == marked and placed.dropped == 2 * mentions.startswith("art")


def test_labels_that_contradict_are_unknown_and_nesting_is_kept_on_request():
    placed = place("Elm Road", [("Elm", "a"), ("Elm", "b"), ("Elm Road", "c")], nested=True)
    assert [span.key for span in placed.spans] == [(0, 8, "c")]
    assert placed.unknown == [Unknown(0, 3)]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["word ", "长" * 70, ". ", "\n\n", " " * 90]), max_size=30))
def test_windows_answer_for_each_character_once(parts):
    text = "".join(parts)
    cut = list(windows(text, 100))
    assert "".join("".join(text[w.start : w.end] for w in cut).split()) == "".join(text.split())
    for w in cut:
        assert len(w.text) <= 100 and w.text == text[max(w.start - 10, 0) : w.end + 10]


def test_varied_texts_cover_the_topics_and_leave_out_garbage():
    names = [a + b + c for a in "bcdfghjklm" for b in "aeiou" for c in "prst"]
    usual = [f"please pay the invoice of {name}" for name in names]
    topics = ("dogs bark loudly at night", "rain falls on every roof")
    rare = [f"{topic} {name}" for topic in topics for name in names[:5]]
    garbage = [" ".join(f"{name}{a}{b}" for a in "qxz" for b in "qxz") for name in names[:20]]
    chosen = varied(pool := usual + rare + garbage, 3)
    assert {text.split()[0] for text in chosen} == {"please", "dogs", "rain"}
    assert varied(reversed(pool * 2), 220)[:3] == chosen
    assert sorted(varied(pool, 999)) == sorted(pool)
