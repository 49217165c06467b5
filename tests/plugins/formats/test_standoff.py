"""BRAT and PubTator."""

import json

import pytest

from runexp.api import InputError
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings

TEXT = "Ada left Port\nElm and Oakby.\n"
ADA, ELM = (0, 3, "PER"), (9, 17, "LOC")
ANN = (
    "T1\tPER 0 3\tAda\nT2\tLOC 9 13;14 17\tPort Elm\nT3\tLOC 9 13;22 27\tPort Oakby\n"
    "R1\torigin Arg1:T1 Arg2:T2\t\nR2\torigin Arg1:T1 Arg2:T3\nN1\tReference T1 x:1\tAda\n"
    "A1\tDoubtful T2\n#1\tAnnotatorNotes T1\tcheck\n"
)


def save(folder, name="a", text=TEXT, ann=ANN):
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, content in ((".txt", text), (".ann", ann)):
        if content is not None:
            (folder / f"{name}{suffix}").write_bytes(content.encode())


def test_a_brat_folder(tmp_path, read, warned):
    save(tmp_path / "in")
    save(tmp_path / "in", "b", "Rain", "")
    save(tmp_path / "in", "c", "Later", None)
    assert [(e.id, e.text, e.spans and [s.key for s in e.spans]) for e in read()] == [
        ("a", TEXT, [ADA, ELM, (9, 17, "origin", ADA)]),
        ("b", "Rain", ()),
        ("c", "Later", None),
    ]
    for words in ("for their label: 1, first at a.ann:3", "attributes", "no .ann"):
        assert words in warned()
    assert "relations that start or end at no span that was read, left out: 1" in warned()
    assert read(name="in/a.ann") == read()[:1]
    assert read()[0].unknown == ((9, 13, "LOC"), (22, 27, "LOC"), (0, len(TEXT), "origin"))


def test_a_brat_text_that_windows_saved(tmp_path, read):
    save(tmp_path / "in", text="\ufeff" + TEXT.replace("\n", "\r\n"), ann=ANN.replace("\n", "\r\n"))
    [example] = read()
    assert example.text[example.spans[1].start : example.spans[1].end] == "Port\r\nElm"


@pytest.mark.parametrize(
    "ann",
    [
        "T1\tPER 1 4\tAda\nT2\tLOC 10 13\tElm\n",
        "T1\tPER 0 4\t\ufeffAda\nT2\tLOC 10 13\tElm\n",
        "T1\tPER 1 4\nT2\tLOC 10 13\n",
        "T1\tPER\t0\t3\tAda\nT2 LOC 9 12 Elm\n",
    ],
)
def test_brat_counts_a_byte_order_mark_unless_the_mentions_say_no(tmp_path, parse, ann):
    save(tmp_path / "in", text="\ufeffAda left Elm", ann=ann)
    assert parse() == [("Ada left Elm", [ADA, (9, 12, "LOC")])]


def test_a_brat_text_is_not_read_alone_in_silence(tmp_path, read, warned):
    save(tmp_path)
    assert read(name="a.txt")[0].spans is None
    assert "a.ann" in warned()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ann": "T1\tPER 0 3\tAda\nT2\tLOC 9 13\tOakby\n"}, r"a\.ann:2: .*Oakby.*Port"),
        ({"ann": "T1\tPER 0 3\tAda\nT2\tLOC 9\tPort\n"}, r"a\.ann:2: .*not a line of BRAT"),
        ({"ann": "T1\tPER 0 3\tAda\nR1\tr Arg1:T1 Arg2:T9\n"}, r"a\.ann.*T9"),
        ({"text": None}, r"a\.ann: .*a\.txt, is missing"),
    ],
)
def test_a_brat_fault_is_cited(tmp_path, read, files, message):
    save(tmp_path / "in", **files)
    with pytest.raises(InputError, match=message):
        read()


def test_brat_folders_go_wherever_files_do(tmp_path, cli):
    def sizes(**settings):
        corpus = load_corpus(DataSettings(**settings), installed().formats())
        return {name: len(split) for name, split in corpus.splits.items()}

    for split, name in (("train", "a"), ("train", "a_test"), ("train", "b"), ("dev", "c")):
        save(tmp_path / split, name)
    (tmp_path / "test_notes").mkdir()
    assert sizes(corpus=tmp_path) == {"train": 3, "dev": 1}
    assert sizes(corpus=tmp_path / "train") == sizes(train=tmp_path / "train") == {"train": 3}
    assert json.loads(cli("inspect", tmp_path, "--json")[1])["splits"]["dev"]["format"] == "brat"
    assert json.loads(cli("inspect", tmp_path / "dev", "--json")[1])["relations"] == 1
    assert cli("convert", tmp_path / "dev", "-o", tmp_path / "out")[0] == 0
    assert json.loads(cli("score", tmp_path / "dev", tmp_path / "out", "--json")[1])["f1"] == 1
    assert cli("convert", tmp_path / "dev", "-o", tmp_path / "dev" / "c.ann")[0] == 2


PUBTATOR = "1|t|On fen fever.\n1|a|It|is rare.\n1\t3\t12\tfen fever\tDisease\tX1\n"


def test_pubtator(read, warned):
    examples = read(f"{PUBTATOR}1\tCID\tX2\tX1\n\n2|t|Rain.\n2|a|\n")
    assert [(e.id, e.text, [s.key for s in e.spans]) for e in examples] == [
        ("1", "On fen fever. It|is rare.", [(3, 12, "Disease")]),
        ("2", "Rain.", []),
    ]
    assert "PubTator relations, not read: 1" in warned()
    assert read("2|t|Rain.\n2|a|More.\n")[0].spans is None


@pytest.mark.parametrize("line", ["2\t0\t2\tOn\tX\tY", "1\t0\t2\tIn\tX\tY", "1\t0\t2"])
def test_a_pubtator_fault_is_cited(read, line):
    with pytest.raises(InputError, match="in:4: "):
        read(f"{PUBTATOR}{line}\n")
