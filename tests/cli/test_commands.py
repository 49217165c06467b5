import json
import subprocess
import sys
from pathlib import Path

import pytest

import tiny

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize(
    ("arguments", "status"), [(["--help"], 0), (["plugins"], 0), (["mine.toml", "--set=sed=1"], 2)]
)
def test_quick_commands_import_nothing_heavy(real_project, arguments, status):
    line = [sys.executable, "-X", "importtime", "-m", "runexp", *arguments]
    done = subprocess.run(line, cwd=real_project.root, capture_output=True, text=True)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert done.returncode == status and "typer" in imported
    assert not imported & {"torch", "transformers", "pandas", "sklearn", "numpy", "rich"}
    assert "Traceback" not in done.stderr


def test_plugins_lists_the_built_ins_and_their_options(cli):
    entries = json.loads(cli("plugins", "--json")[1])
    assert {(e["kind"], e["name"], e["package"]) for e in entries} >= {
        ("encoder", "transformer", "runexp"),
        ("head", "biaffine", "runexp"),
        ("format", "conll", "runexp"),
    }
    assert "epsilon = 0.8\n      The L2 norm" in cli("plugins", "fgm")[1]
    status, _, message = cli("plugins", "fmg")
    assert status == 2 and 'Did you mean "fgm"?' in message


def test_init_writes_the_manifests_and_spares_changed_ones(cli, tmp_path):
    assert cli("init", tmp_path)[0] == cli("init", tmp_path)[0] == 0
    written = sorted((tmp_path / "experiments").iterdir())
    assert [file.name for file in written] == sorted(f.name for f in EXPERIMENTS.glob("*.toml"))
    written[0].write_text("mine")
    assert cli("init", tmp_path)[0] == 2 and written[0].read_text() == "mine"


def test_predict_convert_score_and_table_agree(project, cli, tmp_path):
    f1 = project.run("defaults.epochs=3").test_f1[0]
    gold, out = tmp_path / "gold.conll", tmp_path / "out.jsonl"
    assert cli("convert", project.corpus / "test.jsonl", "-o", gold, "--to", "conll")[0] == 0
    assert cli("predict", project.step(), gold, "-o", out)[0] == 0
    assert json.loads(cli("score", gold, out, "--json")[1])["f1"] == f1 > 0
    assert f"{100 * f1:.2f}" in cli("table", project.results)[1]
    first = tiny.read_lines(out)[0]
    single = json.loads(cli("predict", project.step() / "model", "--text", first["text"])[1])
    assert [span["text"] for span in single["spans"]] == [
        first["text"][span["start"] : span["end"]] for span in first["spans"]
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("scroe a b", 'Did you mean "score"?'),
        ("mien.toml", 'Did you mean "mine.toml"?'),
        ("mine.toml --only b", 'no step "b"'),
        ("mine.toml --data ncapp", 'Did you mean "ncap"?'),
        ("predict corpus --text hi", "not a model"),
        ("predict corpus corpus/dev.jsonl", "-o OUT"),
        ("convert absent.conll -o out", "absent.conll"),
        ("convert corpus/dev.jsonl -o corpus/dev.jsonl", "is the input too"),
        ("vote corpus/dev.jsonl corpus/test.jsonl -o out", "test.jsonl"),
    ],
)
def test_wrong_input_is_one_message_and_no_file(real_project, cli, monkeypatch, arguments, words):
    monkeypatch.chdir(real_project.root)
    status, printed, message = cli(*arguments.split())
    assert (status, printed) == (2, "") and words in message
    assert sorted(path.name for path in Path().iterdir()) == ["corpus", "mine.toml"]
