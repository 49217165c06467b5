"""Teachers' answers as training records, and word lists that match loosely."""

import pytest

import runexp
from runexp.data.teaching import Teacher, combine, vary_names
from runexp.io.native import read_native
from runexp.records import Example, Span, Unknown
from runexp.steps.teachers import taught_train

TEXT = "Ada left Port Elm"
ADA, ELM, PORT_ELM = Span(0, 3, "PER"), Span(14, 17, "LOC"), Span(9, 17, "LOC")
UNASKED = Example("0", TEXT, (), unknown=(Unknown(0, 17),))


def says(*spans):
    return [Example("0", TEXT, spans)]


def test_each_teacher_gives_what_it_knows_and_the_first_wins_a_conflict():
    places = Teacher(["LOC"], says(PORT_ELM), is_rules=True)
    [both] = combine([places, Teacher(["LOC", "PER"], says(ADA, ELM))])
    assert both.spans == (ADA, PORT_ELM) and both.partial and not both.unknown
    [listed] = combine([places, Teacher(["LOC", "PER"], [UNASKED])])
    assert listed.spans == (PORT_ELM,) and listed.unknown == (Unknown(0, 17, "PER"),)
    assert combine([Teacher(["PER"], [UNASKED])]) == []


def test_a_doubtful_span_is_unknown():
    [record] = combine([Teacher(["PER"], says(Span(0, 3, "PER", 0.6)))])
    assert record.spans == () and record.unknown == (Unknown(0, 3),)


def test_a_persons_labels_replace_the_teachers_and_count_for_more():
    other = Example("1", "Bo left", (Span(0, 2, "PER"),))
    teacher = Teacher(["PER"], [*says(ADA), other])
    *human, taught = taught_train([teacher], {"train": says(PORT_ELM)}, seed=0)
    assert [e.spans for e in human] == 3 * [(PORT_ELM,)] and taught.text == "Bo left"
    assert human[0].unknown == (Unknown(0, 17, "PER"),)
    assert taught.unknown == (Unknown(0, 7, "LOC"),)


@pytest.mark.parametrize(
    ("stems", "ending"), [(["Alder", "Birch", "Rowan"], " Ltd"), (["青川", "白河", "松林"], "市")]
)
def test_names_are_swapped_and_lose_their_usual_ending(stems, ending):
    names = [stem + ending for stem in stems]
    given = Example("0", f"({names[0]})", (Span(1, 1 + len(names[0]), "ORG"),))
    varied = vary_names(100 * [given], {"ORG": [name.lower() for name in names]}, seed=0)
    assert {e.text[1:-1] for e in varied} == {*names, *stems}
    assert all(e.spans == (Span(1, len(e.text) - 1, "ORG"),) for e in varied)


def matches(tmp_path, lexicon, texts):
    manifest = {"name": "list", "models": {"list": {"lexicon": lexicon, "loose": True}}}
    runexp.run(manifest, data={"unlabelled": texts}, results=tmp_path)
    records = read_native(tmp_path / "list/list/predictions/unlabelled.jsonl")
    return [[(e.text[s.start : s.end], s.label) for s in e.spans] for e in records]


def test_a_loose_list_matches_other_case_spacing_and_forms(tmp_path):
    texts = ["take 5 - FU", "CAFE\u0301 ＯＩＬ now", "no one said NO", "the rapist"]
    found = matches(tmp_path, {"a": ["5-Fu", "café oil", "NO", "therapist"]}, texts)
    assert found == [[("5 - FU", "a")], [("CAFE\u0301 ＯＩＬ", "a")], [("NO", "a")], []]


def test_a_name_that_is_an_ordinary_word_needs_a_capital(tmp_path):
    texts = ["we may go to Oakby", "Reading is fun in Elmford", "i like reading", "on to Reading"]
    found = matches(tmp_path, {"town": ["MAY", "READING", "OAKBY", "ELMFORD"]}, texts)
    assert [[name for name, _ in row] for row in found] == [["Oakby"], ["Elmford"], [], ["Reading"]]


def test_an_entry_that_is_only_the_usual_ending_of_the_others_is_no_name(tmp_path):
    found = matches(
        tmp_path, {"town": ["青川镇", "白河镇", "松林镇", "镇"]}, ["白河镇北", "石门镇"]
    )
    assert found == [[("白河镇", "town")], []]


def test_a_table_gives_each_label_its_own_rows(tmp_path):
    (table := tmp_path / "names.csv").write_text("id,Label,name\n1,PER,Ada\n2,LOC,Port Elm\n")
    found = matches(tmp_path, {"LOC": str(table), "PER": str(table)}, [TEXT])
    assert found == [[("Ada", "PER"), ("Port Elm", "LOC")]]
