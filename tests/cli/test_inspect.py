"""`runexp inspect`, and the reading flags that it shares with other commands."""

import json
import subprocess
import sys

import pytest

from runexp.io.options import ReadOptions


@pytest.fixture
def folder(tmp_path):
    train = "青 B-city\n川 E-city\n\n青 O\n川 O\n\n1 S-no\n号 O\n\n白 I-City\n沙 E-City\n"
    (tmp_path / "train.txt").write_bytes(train.encode("utf-16"))
    (tmp_path / "dev.txt").write_text("1\x01青川\x01O O\n2\x012号\x01S-room O\n", "utf-8")
    return tmp_path


def test_a_file(cli, folder):
    report = json.loads(cli("inspect", folder / "train.txt", "--json")[1])
    expected = {
        **{"format": "conll", "encoding": "utf-16", "scheme": "bioes", "records": 4, "spans": 3},
        "labels": {"city": 1, "no": 1, "City": 1},
        "span_lengths": {"min": 1, "median": 2, "max": 2},
        "nested": False,
        "labels_differing_in_case": [["City", "city"]],
    }
    assert {key: report[key] for key in expected} == expected
    assert "other than B-, as in IOB1: 1, first at line 10" in report["notes"][-1]


def test_a_folder(cli, folder):
    status, out, _ = cli("inspect", folder)
    assert status == 0
    for finding in (
        "differ only in case: City and city",
        "Labels in dev that are absent from train: room",
        "also in train: 1 (2 with digits and letters masked)",
        f"{folder / 'train.txt'}:1 and {folder / 'train.txt'}:4",
    ):
        assert finding in out


def test_the_two_spellings_in_ncap(cli, corpora):
    out = cli("inspect", corpora / "ncap")[1]
    assert "subRoad and subroad." in out
    assert "subRoadno and subroadno." in out


def test_every_option_has_a_flag_with_help(cli):
    page = " ".join(cli("inspect", "--help")[1].split())
    assert all(f"--{key.replace('_', '-')} " in page for key in ReadOptions.model_fields)
    assert "--ends exclusive|inclusive Whether a span's end" in page and "--tag-columns N,N" in page


def test_flags_reach_the_reader(cli, tmp_path):
    gold, out = tmp_path / "gold", tmp_path / "out"
    gold.write_text('{"text": "白沙区东", "label": [[0, 2, "x"]]}', "utf-8")
    assert cli("convert", gold, "-o", out, "--ends", "inclusive")[0] == 0
    assert json.loads(out.read_text("utf-8"))["spans"] == [{"start": 0, "end": 3, "label": "x"}]
    assert json.loads(cli("score", gold, out, "--json", "--ends", "inclusive")[1])["f1"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ends open", "--ends open: Input should be 'exclusive' or 'inclusive'"),
        ("--encoding zip", 'no text encoding named "zip"'),
        ("--encoding utf-8", "train.txt:1: this line is not UTF-8"),
        ("--tag-columns 2,9", "train.txt:1: the lines have 2 columns"),
        ("--to brat", "Choose from: competition, conll, csv, doccano, jsonl"),
    ],
)
def test_a_wrong_flag_leaves_no_output(cli, folder, flags, message):
    status, _, err = cli("convert", folder / "train.txt", "-o", folder / "out", *flags.split())
    assert (status, message in err, (folder / "out").exists()) == (2, True, False)


def test_the_flags_cost_the_command_no_imports():
    code = "import sys, runexp.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "charset_normalizer", "regex"} & set(loaded)


def test_a_token_file_with_no_sentence_breaks_is_worth_a_look(cli, tmp_path):
    (path := tmp_path / "in.conll").write_text("Elm B-LOC\nfloods O\n" * 200)
    out = cli("inspect", path)[1]
    assert "has 2,199 characters" in out.partition("Worth a look:")[2]
    path.write_text("Elm B-LOC\nfloods O\n\n" * 200)
    assert "Nothing looks wrong" in cli("inspect", path)[1]
