"""Resolving the parts of an address together."""

import pytest

import runexp

LABELS = {"p": "prov", "c": "city", "d": "district", "t": "town", "r": "road"}


def resolved(linker, record, address):
    [example] = linker.stream([record(*((part[1:], LABELS[part[0]]) for part in address.split()))])
    links = " ".join(span.link or "-" for span in example.spans)
    return links, " ".join(item.link for item in example.inferred), example.link_review


@pytest.mark.parametrize(
    ("address", "links", "inferred"),
    [
        ("c杭州 d西湖区", "3301 330106", "33"),
        ("c长春 d朝阳区", "2201 220104", "22"),
        ("d朝阳区 p北京", "110105 11", "1101"),
        ("d朝阳区", "-", ""),
        ("d西湖区 t三墩", "330106 330106109", "33 3301"),
        ("d萧山市", "330109", "33 3301"),
        ("r北京路 d萧山区", "- 330109", "33 3301"),
        ("c北京市 d朝阳区", "- 110105", "11 1101"),
        ("p北京市 d朝阳区 c长春市 d朝阳区", "11 110105 2201 220104", "1101 22"),
    ],
)
def test_parts_choose_among_namesakes_and_give_the_missing_ancestors(
    places, record, address, links, inferred
):
    assert resolved(places, record, address) == (links, inferred, None)


@pytest.mark.parametrize(
    ("address", "links", "inferred", "review"),
    [
        ("p江苏省 c杭州市", "32 3301", "", "杭州市 is in 浙江省, not in 江苏省"),
        ("c苏州市 d西湖区", "3205 -", "32", "西湖区 is in 杭州市 or 南昌市, not in 苏州市"),
        ("p江苏 c苏州 d萧山区", "32 3205 -", "", "萧山区 is in 浙江省, not in 江苏"),
        ("d江干区 t三墩镇", "- 330106109", "33 3301", "三墩镇 is in 西湖区, not in 江干区"),
    ],
)
def test_contradictions_are_flagged_and_not_corrected(
    places, record, address, links, inferred, review
):
    assert resolved(places, record, address) == (links, inferred, review)


def test_an_unlisted_place_is_not_read_as_the_place_in_its_name(record):
    rows = [("VA", "Virginia", "prov", ""), ("1", "Richmond", "city", "VA")]
    columns = "id", "name", "label", "parent"
    linker = runexp.Linker([dict(zip(columns, row, strict=True)) for row in rows])
    review = "Richmond is in Virginia, not in West-Virginia"
    assert resolved(linker, record, "cRichmond pWest-Virginia") == ("1 -", "", review)
    assert resolved(linker, record, "cNorth-Richmond pVirginia") == ("- VA", "", None)


def test_parents_work_without_labels(places_file, record):
    linker = runexp.Linker(places_file, label_column="none")
    assert resolved(linker, record, "c长春 d朝阳区 r北京路") == ("2201 220104 -", "22", None)
    assert resolved(linker, record, "p江苏省 c杭州市")[2] == "杭州市 is in 浙江省, not in 江苏省"
    [example] = linker.stream([record(("朝阳区", "LOC"), ("长春市", "LOC"), ("苏州市", "LOC"))])
    assert [span.link for span in example.spans] == ["220104", "2201", "3205"]
    assert example.link_review is None


def test_a_second_table_keeps_the_links_of_the_first(places, record):
    drugs = runexp.Linker([{"id": "d1", "name": "aspirin", "label": "Drug"}])
    [example] = drugs.stream(places.stream([record(("杭州", "city"), ("aspirin", "drug"))]))
    assert [span.link for span in example.spans] == ["3301", "d1"]
    assert example.inferred == (("prov", "33", "浙江省"),)
