"""Links through the commands, the formats, a vote, the server and spaCy."""

import csv
import json
import shutil

import pandas as pd
import pytest
import spacy
from fastapi.testclient import TestClient
from openpyxl import load_workbook

import runexp
from runexp.api.registry import installed
from runexp.io.files import read_examples, write_examples
from runexp.io.native import from_record, to_record
from runexp.serving.server import _app
from runexp.steps.splits import Split

TOWNS = """id,name,label,parent
01,Elmshire,county,
007,Oakby,city,01
8,Port Elm,city,
9,Port Elm,city,
"""


@pytest.fixture
def towns(tmp_path):
    (tmp_path / "towns.csv").write_text(TOWNS)
    return tmp_path / "towns.csv"


def read(path):
    return list(read_examples(path, installed().formats()))


def write(path, *examples):
    write_examples(examples, path, installed().formats())
    return path


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_link_writes_the_documented_record_and_score_reads_it(cli, tmp_path, places_file, record):
    parts = ("杭州", "city", "3301"), ("西湖区", "district", "360103"), ("北京路", "road", "r")
    gold, out = write(tmp_path / "gold.jsonl", record(*parts)), tmp_path / "out.jsonl"
    assert cli("link", gold, "--table", places_file, "-o", out)[0] == 0
    linked = json.loads(out.read_text("utf-8"))
    assert linked["spans"][0] == {
        **{"start": 0, "end": 2, "label": "city", "link": "3301", "link_name": "杭州市"},
        "link_score": pytest.approx(1, abs=0.05),
    }
    assert linked["inferred"] == [{"label": "prov", "link": "33", "link_name": "浙江省"}]
    result = json.loads(cli("score", gold, out, "--json")[1])
    assert (result["f1"], result["link_accuracy"]) == (1, pytest.approx(2 / 3))
    assert "Link accuracy 66.67" in cli("score", gold, out)[1]
    assert runexp.score([record(("a", "x"))], [record(("a", "x", "1"))]).link_accuracy is None


def test_link_adds_columns_to_a_sheet_of_mentions(tmp_path, places):
    sheet = "address,city,district\n杭州西湖区杭州,杭州,西湖区\n\n"
    sheet += "朝阳区,,朝阳区\n苏州萧山区,苏州,萧山区\n"
    (tmp_path / "in.csv").write_text(sheet, "utf-8")
    runexp.link(tmp_path / "in.csv", tmp_path / "out.csv", table=places)
    clear, tie, wrong = rows(tmp_path / "out.csv")
    assert {key: value for key, value in clear.items() if value} == {
        **{"address": "杭州西湖区杭州", "city": "杭州", "city_id": "3301", "city_name": "杭州市"},
        **{"district": "西湖区", "district_id": "330106", "district_name": "西湖区"},
        **{"prov_id": "33", "prov_name": "浙江省", "link_inferred": "prov 33 浙江省"},
    }
    assert (tie["district_id"], tie["link_candidates"]) == (
        "",
        "朝阳区: 110105 朝阳区, 220104 朝阳区",
    )
    assert wrong["link_review"] == "萧山区 is in 杭州市, not in 苏州"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx", "out.parquet"])
def test_links_are_read_back_from_what_runexp_writes(tmp_path, places, record, name):
    addresses = [("杭州", "city")], [("朝阳区", "district")], [("江苏省", "prov"), ("杭州", "city")]
    examples = [record(*parts, id=str(at)) for at, parts in enumerate(addresses)]
    linked = runexp.link(examples, tmp_path / name, table=places)
    assert linked[0].inferred and linked[1].spans[0].link_candidates and linked[2].link_review
    for path in (tmp_path / name, write(tmp_path / f"converted-{name}", *linked)):
        for back, example in zip(read(path), linked, strict=True):
            assert (back.spans, back.inferred) == (example.spans, example.inferred)
            assert back.link_review == example.link_review


def test_a_row_for_each_span_keeps_its_link(tmp_path, places, record):
    [linked] = runexp.link(
        [record(("杭州", "city"), "x")], tmp_path / "o.csv", table=places, long=True
    )
    assert read(tmp_path / "o.csv")[0].spans == linked.spans


def test_pubtator_and_brat_give_their_ids(tmp_path):
    mentions = "1\t0\t3\tflu\tDisease\tD007251\n1\t4\t7\tand\tDisease\t-1\n1\t8\t11\tpox\tDisease\n"
    (tmp_path / "a.pubtator").write_text(f"1|t|flu and pox\n{mentions}")
    assert [span.link for span in read(tmp_path / "a.pubtator")[0].spans] == ["D007251", None, None]
    (tmp_path / "b.txt").write_text("Oakby")
    (tmp_path / "b.ann").write_text("N1\tReference T1 Geo:007\tOak Town\nT1\tcity 0 5\tOakby\n")
    [span] = read(tmp_path / "b.ann")[0].spans
    assert (span.link, span.link_name) == ("Geo:007", "Oak Town")
    (tmp_path / "b.ann").write_text("T1\tcity 0 5\tOakby\nN1\tRef T1 G:1\nN2\tRef T1 G:2\n")
    assert read(tmp_path / "b.ann")[0].spans[0].link == "G:1|G:2"


def test_a_format_that_cannot_hold_links_says_so(tmp_path, record, caplog):
    write_examples([record(("a", "x", "1"))], tmp_path / "out", installed().formats(), "conll")
    assert "lacks the links of 1 record" in caplog.text


def test_links_change_no_digest_and_a_users_own_fields_stay(places, record):
    plain = [record(("杭州", "city"))]
    assert Split(places.stream(plain)).digest == Split(plain).digest
    own = {"id": "0", "text": "a", "spans": [], "inferred": True, "link_review": 3}
    assert to_record(from_record(own, 0)) == own


def test_a_vote_keeps_the_link_with_most_weight(tmp_path, places, record):
    [linked] = places.stream([record(("杭州", "city"))])
    members = [[record(("杭州", "city", "other"))], [linked], [record(("杭州", "city"))]]
    [voted] = runexp.vote(members, tmp_path / "out.jsonl", weights=[2, 3, 2])
    assert (voted.spans[0].link_name, voted.inferred) == ("杭州市", linked.inferred)
    [tied] = runexp.vote(members, tmp_path / "out.jsonl")
    assert (tied.spans[0].link, tied.inferred) == (None, ())
    assert [item.link for item in tied.spans[0].link_candidates] == ["3301", "other"]


def test_predict_links_a_workbook_a_frame_and_one_text(cli, tmp_path, rules, towns):
    frame = pd.DataFrame({"text": ["To Oakby 123", "Port Elm or Oakby"]})
    frame.to_csv(tmp_path / "in.csv", index=False)
    out = tmp_path / "out.xlsx"
    assert cli("predict", rules, tmp_path / "in.csv", "--link", towns, "-o", out)[0] == 0
    names, *values = load_workbook(out).active.values
    first, second = (dict(zip(names, row, strict=True)) for row in values)
    assert (first["city_id"], first["city_name"], first["county_id"]) == ("007", "Oakby", "01")
    assert second["city_id"] == " | 007" and "code_id" not in first
    result = runexp.load(rules, link=towns).predict_frame(frame, review=0.5, scores=True)
    assert list(result.review) == [False, True] and result.city_link_score[0] > 0.9
    [span] = json.loads(cli("predict", rules, "--text=Oakby", "--link", towns)[1])["spans"]
    assert (span["link"], span["text"]) == ("007", "Oakby")


def test_evaluate_scores_links_only_with_a_table(rules, towns, record):
    gold = [record(("Oakby", "city", "007"), " or ", ("Port Elm", "city", "8"))]
    assert runexp.evaluate(rules, gold, link=towns).link_accuracy == 0.5
    assert runexp.evaluate(rules, gold).link_accuracy is None


def test_wrong_uses_are_refused_and_lose_nothing(cli, tmp_path, rules, towns, record):
    texts = write(tmp_path / "texts.jsonl", runexp.Example("0", "Oakby"))
    people, out = write(tmp_path / "people.jsonl", record(("Ada", "PER"))), tmp_path / "out.csv"
    for arguments, cause in [
        (["link", texts, "--table", towns, "-o", out], "no spans to link"),
        (["link", people, "--table", towns, "-o", out], "has none of them (PER)"),
        (["link", people, "--table", tmp_path / "none.csv", "-o", out], "none.csv"),
        (["link", people, "--table", towns, "-o", towns, "--overwrite"], "is the input too"),
        (
            ["predict", rules, texts, "--link", towns, "-o", towns, "--overwrite"],
            "is the input too",
        ),
        (["predict", rules, texts, "--examples", people, "-o", out], "Give --link TABLE"),
    ]:
        status, _, error = cli(*arguments)
        assert status == 2 and cause in error
    assert towns.read_text() == TOWNS and not out.exists()


def test_the_server_answers_with_links(rules, towns):
    client = TestClient(_app(runexp.load(rules, link=towns), "towns", 9, 99, 9))
    [result] = client.post("/predict", json={"texts": ["To Oakby"]}).json()["results"]
    assert (result["spans"][0]["link"], result["inferred"][0]["link"]) == ("007", "01")


def test_spacy_gets_kb_ids_and_a_saved_pipeline_holds_its_table(tmp_path, rules, towns):
    nlp = spacy.blank("en")
    nlp.add_pipe("runexp", config={"model": str(rules), "link": str(towns)})
    nlp.to_disk(tmp_path / "saved")
    shutil.move(towns, tmp_path / "moved.csv")
    doc = spacy.load(tmp_path / "saved")("Oakby or Port Elm")
    assert [span.kb_id_ for span in doc.ents] == ["007", ""]
    assert doc.spans["runexp"].attrs["inferred"][0]["link"] == "01"
