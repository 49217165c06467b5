"""Which row a mention gets, in tables without parents."""

import pickle

import pytest

import runexp

NAMES = {
    "007": ["Acme Corporation"],
    "ns": ["Northern Steel Works Ltd"],
    "mu": ["Müller & Söhne GmbH"],
    "of": ["Orion Foods"],
    "ot": ["Orion Industrial Tools"],
    "s1": ["Springfield"],
    "s2": ["Springfield"],
    "pa": ["Paracetamol", "acetaminophen"],
    "pr": ["prednisone"],
    "t1": ["Diabetes Mellitus, Type 1"],
    "hb": ["Hepatitis B"],
    "hl": ["Hodgkin lymphoma"],
    "tp": ["typical pneumonia"],
    "cr": ["Crohn's disease"],
    "as": ["Angelman syndrome", "AS"],
    "sp": ["ankylosing spondylitis"],
    "md": ["myotonic dystrophy"],
    "ibm": ["IBM"],
    "cpp": ["C++"],
    "w25": ["warfarin 2.5 mg"],
    "h1": ["青川市第一人民医院"],
    "hz": ["杭州市"],
    "sd": ["山东省"],
}
ROWS = [{"id": key, "name": name} for key, names in NAMES.items() for name in names]


@pytest.fixture(scope="module")
def linker():
    return runexp.Linker(ROWS)


def links(linker, *examples):
    return [span.link for example in linker.stream(examples) for span in example.spans]


@pytest.mark.parametrize(
    ("mention", "link"),
    {
        "ACME  corporation": "007",
        "ＡｃｍｅCorporation": "007",
        "Acme Corp.": "007",
        "Acme": "007",
        "Northern Steel Works": "ns",
        "Northern Steel Works Limited": "ns",
        "Muller and Sohne GmbH": "mu",
        "acetaminophen": "pa",
        "paracetmol": "pa",
        "type I diabetes mellitus": "t1",
        "Crohn disease": "cr",
        "Hodgkin's lymphomas": "hl",
        "杭州": "hz",
        "杭 州 市": "hz",
        "The Acme Corporation": "007",
        "IBM Corp": "ibm",
        "IBM Co., Ltd.": "ibm",
        "Northern Steel": "ns",
        "Northern": None,
        "Industrial Tools": None,
        "IBM Credit": None,
        "Acme Energy Corporation": None,
        "Southern Steel Works Ltd": None,
        "Orion Pharma": None,
        "Orion": None,
        "prednisolone": None,
        "Diabetes Mellitus, Type 2": None,
        "Hepatitis C": None,
        "non-Hodgkin lymphoma": None,
        "nonhodgkin lymphoma": None,
        "atypical pneumonia": None,
        "C#": None,
        "warfarin 25 mg": None,
        "青川市第二人民医院": None,
        "杭州路": None,
        "东山省": None,
        "zebra": None,
        "?!": None,
    }.items(),
)
def test_a_mention_gets_its_row_or_none(linker, record, mention, link):
    assert links(linker, record((mention, "any"))) == [link]


def test_a_longer_name_does_not_take_the_link_of_its_neighbour(linker, record):
    both = record(("Orion Foods", "o"), " sold ", ("Orion Frozen Foods", "o"))
    assert links(linker, both) == ["of", None]


def test_a_link_has_the_first_name_and_a_tie_has_candidates(linker, record):
    [example] = linker.stream([record(("acetaminophen", "drug"), " in ", ("Springfield", "LOC"))])
    drug, place = example.spans
    assert (drug.link_name, drug.link_candidates) == ("Paracetamol", ()) and drug.link_score > 0.9
    assert place.link is None and [item.link for item in place.link_candidates] == ["s1", "s2"]


def test_abbreviations_hold_in_the_document_that_defines_them(linker, record):
    defining = ("ankylosing spondylitis", "d"), " (", ("AS", "d"), ")"
    examples = record(*defining, document="a"), *(record(("AS", "d"), document=d) for d in "ab")
    assert links(linker, *examples) == ["sp", "sp", "sp", "as"]
    assert links(linker, record("In ankylosing spondylitis (AS), ", ("AS", "d"))) == ["sp"]
    assert links(linker, record(("myotonic dystrophy", "d"), " (DM). ", ("DM", "d"))) == ["md"] * 2
    assert links(linker, record(("International Business Machines", "o"), " (IBM)")) == ["ibm"]
    assert links(linker, record(("aortic stenosis", "d"), " (", ("AS", "d"), ")")) == [None] * 2


def test_synonyms_are_learnt_from_the_tables_aliases(record):
    organs = ["lung", "skin", "bone", "liver", "brain", "colon", "throat"]
    rows = [{"id": o, "name": f"{o} {word}"} for o in organs for word in ("neoplasm", "cancer")]
    rows += [{"id": "n", "name": "kidney neoplasm"}, {"id": "s", "name": "kidney stone"}]
    assert links(runexp.Linker(rows), record(("kidney cancer", "d"))) == ["n"]


def test_examples_add_names_settle_ties_and_teach_what_has_no_link(linker, record, caplog):
    taught = {"Big Blue": "ibm", "Springfield": "db:s2", "Acme Corp": "gone"}
    examples = [record((mention, "x", link)) for mention, link in taught.items()]
    queries = [record((mention.upper(), "x")) for mention in taught]
    assert links(linker, *queries) == [None, None, "007"]
    trained = pickle.loads(pickle.dumps(runexp.Linker(ROWS, examples)))
    assert links(trained, *queries) == ["ibm", "s2", None]
    assert 'lacks the ids of 1 example, such as ["gone"]' in caplog.text


def test_scores_are_calibrated_on_the_examples(record):
    """Adding a word keeps the row in three examples of four, or in one of four."""
    names = [f"{a}{b}{c}" * 3 for a in "bdfgk" for b in "aeiou" for c in "lmnr"]
    rows, query = [{"id": n, "name": n} for n in names], record((f"greater {names[0]}", "x"))
    for share in (0.75, 0.25):
        examples = [
            record((f"greater {n}", "x", n if at % 4 < 4 * share else f"other {n}"))
            for at, n in enumerate(names[1:])
        ]
        [span] = next(runexp.Linker(rows, examples).stream([query])).spans
        best = span if span.link else span.link_candidates[0]
        assert best.link == names[0] and best.link_score == pytest.approx(share, abs=0.1)
        assert bool(span.link) == (share > 0.5)


@pytest.mark.parametrize(
    ("link", "cause"), [(None, "no span that would be looked up has a link"), ("D1", "is an id of")]
)
def test_examples_that_can_teach_nothing_are_refused(record, link, cause):
    with pytest.raises(runexp.InputError, match=cause):
        runexp.Linker(ROWS, [record(("Acme", "x", link))])


def test_given_links_are_replaced_and_a_full_cache_changes_nothing(record, monkeypatch):
    for module in ("linker", "resolver"):
        monkeypatch.setattr(f"runexp.linking.{module}.MAX_CACHED", 0)
    linker, examples = runexp.Linker(ROWS), [record((m, "x", "old")) for m in ("zebra", "IBM")]
    assert links(linker, examples[0]) == [None]
    assert links(linker, *examples) == links(linker, *examples) == [None, "ibm"]
    assert links(runexp.Linker(ROWS, min_score=0.95), record(("paracetmol", "x"))) == [None]
