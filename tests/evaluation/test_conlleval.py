"""Files whose last two columns are gold and predicted tags."""

import json

import pytest

import runexp

BOTH = """Ada B-PER B-PER
sings O O
in O O
Fenwick B-LOC O

Go O O
to O O
Port B-LOC B-ORG
Oak I-LOC I-ORG
"""


def columns(*kept):
    rows = (line.split() for line in BOTH.splitlines())
    return "".join(" ".join(row[at] for at in kept if row) + "\n" for row in rows)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"both": BOTH, "gold": columns(0, 1), "perfect": columns(0, 1, 1)}
    texts["tagged"] = "".join(
        line.replace(" ", " NN ", 1) + "\n" for line in f"-DOCSTART- O O\n\n{BOTH}".splitlines()
    )
    texts["silent"] = "".join(f"{line} O\n" if line else "\n" for line in texts["gold"].split("\n"))
    for name, text in texts.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize(
    ("arguments", "f1"),
    [
        ("both", 0.4),
        ("tagged", 0.4),
        ("both both", 0.4),
        ("both both --tag-columns 2", 0.4),
        ("gold both", 0.4),
        ("both --baseline perfect", 0.4),
        ("silent", 0),
        ("gold silent", 0),
        ("perfect", 1),
    ],
)
def test_gold_is_never_merged_into_the_predictions(files, cli, arguments, f1):
    status, printed, _ = cli("score", *arguments.split(), "--json")
    assert status == 0 and json.loads(printed)["f1"] == pytest.approx(f1)


def test_nor_into_a_vote(files, cli):
    assert cli("vote", "both", "both", "-o", "vote.jsonl")[0] == 0
    assert runexp.score("gold", "vote.jsonl").f1 == pytest.approx(0.4)


def test_a_file_with_one_column_of_tags_needs_another(files):
    with pytest.raises(runexp.InputError, match="a gold tag and a predicted tag"):
        runexp.score("gold")


def test_levels_of_nested_entities_are_all_scored(corpora):
    file = corpora / "danplus" / "da_news_dev.tsv"
    assert runexp.score(file, file).to_json()["correct"] == 504
