"""Lexicons and patterns."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import runexp
from runexp import InputError
from runexp.models import rules


@pytest.fixture
def find(project):
    def call(keys, text):
        labels = '[data]\ncorpus = ""\nunlabelled = "corpus/test.jsonl"\n'
        project.manifest.write_text(f"{labels}[models.a]\n{keys}", encoding="utf-8")
        project.run()
        [example] = runexp.load(project.step()).predict([text])
        return [(text[span.start : span.end], span.label) for span in example.spans]

    return call


@pytest.mark.parametrize(
    ("keys", "text", "found"),
    [
        ('lexicon.x = ["Elm", "Port Elm", "Port"]', "Port Elm, Elmford, Elm", ["Port Elm", "Elm"]),
        ('lexicon.x = ["Port Elm", "Port Elmf"]', "Port Elmford port elm", []),
        ('lexicon.x = [" Port  Elm"]', "  a\tPort\u00a0\r\n Elm.", ["Port\u00a0\r\n Elm"]),
        ('lexicon.x = ["izmir", "ΟΔΟΣ"]\nignore_case = true', "İİ İZMIR οδος", ["İZMIR", "οδος"]),
        ('lexicon.x = ["青川", "青川市", "12号"]', "在青川市112号12号", ["青川市", "12号"]),
        ('lexicon.x = ["서울"]\npositions = "characters"', "😀서울에", ["서울"]),
        ("patterns.x = ['\\d{5}', 'a*']", "b 12345 aa", ["12345", "aa"]),
        ("lexicon.x = ['12']\npatterns.x = '\\d+ rd'", "12 rd 12", ["12 rd", "12"]),
    ],
)
def test_the_longest_match_on_positions_is_found(find, keys, text, found):
    assert find(keys, text) == [(mention, "x") for mention in found]


def test_an_entry_of_two_labels_takes_the_first(find, caplog):
    assert find('lexicon = { b = ["Elm"], a = ["Elm"] }', "Elm") == [("Elm", "b")]
    assert find('lexicon = { a = ["Elm"], b = ["Elm"] }', "Elm") == [("Elm", "a")]
    assert "entries of both a and b take a" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("a.txt", "\ufeffNA\r\n\r\nElm, Port\r\n", '"a.txt"'),
        ("a.csv", 'code,name\n1,NA\n2,"Elm, Port"\n3,\n', '"a.csv"'),
        ("a.csv", 'City\nNA\n"Elm, Port"\n', '"a.csv"'),
        ("a.csv", 'NA\n"Elm, Port"\n', '"a.csv"'),
        ("a.csv", 'label,name,city\nCity,NA,1\nCity,"Elm, Port",1\nx,code,1\n', '"a.csv"'),
        ("a.txt", "label\tname\ncity\tNA\ncity\tElm, Port\nx\tcode\n", '"a.txt"'),
        ("a.tsv", "id\tort\n1\tElm, Port\n", '["NA", { file = "a.tsv", text_field = "ort" }]'),
        ("a.json", '{"city": ["NA", "Elm, Port"]}', '"a.json"'),
        ("a.xlsx", None, '"a.xlsx"'),
        ("a.parquet", None, '"a.parquet"'),
    ],
)
def test_entries_come_from_any_table(project, find, caplog, name, content, source):
    caplog.set_level("INFO", "runexp")
    frame, file = pd.DataFrame({"code": [1, 2], "name": ["NA", "Elm, Port"]}), project.root / name
    if content:
        file.write_bytes(content.encode())
    else:
        (frame.to_excel if name.endswith("xlsx") else frame.to_parquet)(file, index=False)
    found = find(f"lexicon.city = {source}", "City name code 1 NA Elm, Port")
    assert found == [("NA", "city"), ("Elm, Port", "city")] and "not read" not in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("patterns.x = '(a'", r"models\.a\.patterns\.x.* is not a regular expression"),
        ('patterns.x = "\\ba"', "is a backspace"),
        ('lexicon.x = "none.csv"', r"none\.csv does not exist"),
        ('lexicon.x = ["corpus/dev.jsonl"]', "would be an entry"),
        ("lexicon.x = [7]", "should be an entry in quotes"),
        ("lexicon.x = []", "at least 1"),
    ],
)
def test_bad_rules_are_refused_before_anything_runs(project, find, keys, message):
    with pytest.raises(InputError, match=message):
        find(keys, "")
    assert not project.results.exists()


def test_a_pattern_that_never_ends_is_stopped_and_named(find, monkeypatch):
    monkeypatch.setattr(rules, "PATTERN_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"pattern of x, '\(a\|aa\)\+\$', was stopped .* id 0"):
        find("patterns.x = '(a|aa)+$'", "a" * 80 + "b")


def test_rules_are_saved_loaded_and_exported_without_torch(real_project):
    real_project.write('[models.a]\nlexicon.LOC = ["Oakby"]\n[exports.b]\nmodel = "a"')
    program = (
        "import json, sys, runexp; sys.modules['torch'] = None; runexp.run('mine.toml');"
        "runexp.export('results/mine/a', 'out', int8=True);"
        "models = map(runexp.load, ['out', 'results/mine/b']);"
        "print(json.dumps([m.predict(['in Oakby'])[0].spans[0].key for m in models]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=real_project.root, capture_output=True, text=True
    )
    assert json.loads(done.stdout or "0") == [[3, 8, "LOC"]] * 2, done.stderr
    assert "Scored on corpus" in (real_project.step("b") / "model/README.md").read_text()


def test_a_doubtful_lexicon_file_is_pointed_out(project, find, caplog):
    (project.root / "a.csv").write_text("Ort\nOakby\n")
    with caplog.at_level("INFO", "runexp"):
        assert find('lexicon.x = "a.csv"', "Oakby") == [("Oakby", "x")]
    assert 'first line is an entry too ("Ort")' in caplog.text
    (project.root / "a.csv").write_text("code,name\n1,Oakby\n2,\n")
    with caplog.at_level("INFO", "runexp"):
        assert find('lexicon.x = "a.csv"', "Oakby") == [("Oakby", "x")]
    assert "rows with no name, which give no entry: 1, first at line 3" in caplog.text
    (project.root / "a.csv").write_text("code,name\n1,\n2,\n")
    with pytest.raises(InputError, match="holds no entries"):
        find('lexicon.x = "a.csv"', "Oakby")
    (project.root / "a.csv").write_text("Oakby,x\nElmford,x\n")
    with pytest.raises(InputError, match="several columns, and none is called `name`"):
        find('lexicon.x = "a.csv"', "Oakby")
    pd.DataFrame({"Ort": ["Oakby"]}).to_excel(project.root / "a.xlsx", index=False)
    assert find('lexicon.x = "a.xlsx"', "Oakby") == [("Oakby", "x")]
    (project.root / "a.txt").write_text("Oakby\t3\nElmford\t1\n")
    with pytest.raises(InputError, match=r'has a tab.* \{ file = "...", text_field = "1" \}'):
        find('lexicon.x = "a.txt"', "Oakby")
    assert find('lexicon.x = { file = "a.txt", text_field = 1 }', "Oakby") == [("Oakby", "x")]
