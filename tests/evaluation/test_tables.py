import csv
import io
import json

import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from runexp.cli.results import table
from runexp.errors import InputError
from runexp.evaluation.results import read_result
from runexp.reporting.rendering import render
from runexp.reporting.tables import results, tabulate

SCORE = {"precision": 0.5, "recall": 1.0, "f1": 2 / 3, "correct": 1, "predicted": 2, "gold": 1}
CORPUS = {"name": "streets", "synthetic": False, "credit": "Doe, 2020.", "limit": None}
HOSTILE = r"=1+1 | *a* _b_ `c` [d](e) <f> &amp; ~~g~~ \ 50% #1 $x^2$ {h}"


def write_step(folder, metrics=None, **changes):
    run = {
        "format": 1,
        "kind": "run",
        "experiment": folder.parent.name,
        "step": folder.name,
        "order": 0,
        "corpus": CORPUS,
        "fitted_on": None,
        "seconds": 12.34,
    }
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(run | changes))
    (folder / "metrics.json").write_text(json.dumps(metrics or {"dev": SCORE}))
    return folder


@pytest.fixture
def folder(tmp_path):
    sample = {"name": "sample", "synthetic": True, "credit": None, "limit": 50}
    write_step(tmp_path / "exp10/a", {"test": SCORE, "epochs": [1]}, corpus=sample)
    write_step(tmp_path / "exp9/pre", {"pretraining": {"loss": 1}}, kind="pretrain")
    write_step(tmp_path / "exp9/模型", order=1)
    write_step(tmp_path / "exp9/all", order=2, kind="ensemble", fitted_on=["dev"], seconds=0.1)
    write_step(tmp_path / ".store/abc")
    write_step(tmp_path / "exp9/.draft")
    (tmp_path / "exp9/table.md").write_text("")
    return tmp_path


def test_a_row_for_each_scored_step_in_order(folder):
    frame = results(folder)
    ratios = [f"{s}_{r}" for s in ("dev", "test") for r in ("precision", "recall", "f1")]
    assert list(frame) == ["experiment", "step", "kind", "corpus", *ratios, "seconds", "note"]
    assert list(frame.step) == ["模型", "all", "a"]
    assert list(frame.corpus) == ["streets", "streets", "sample (synthetic) (limit 50)"]
    assert list(frame.note) == ["", "fitted on dev", ""]
    assert list(frame.dev_f1.fillna(-1)) == [2 / 3, 2 / 3, -1]
    assert frame.attrs["credits"] == ["Doe, 2020."]


def test_one_experiment_as_text(folder):
    assert render(results(folder / "exp9"), "text") == (
        "experiment: exp9\n"
        "corpus: streets\n"
        "\n"
        "step  kind      dev P   dev R  dev F1  seconds  note\n"
        "模型  run       50.00  100.00   66.67     12.3\n"
        "all   ensemble  50.00  100.00   66.67      0.1  fitted on dev\n"
        "\n"
        "Data: Doe, 2020.\n"
    )


@pytest.mark.parametrize("format", ["text", "md", "csv", "latex"])
def test_the_command_prints_each_format(folder, format):
    app = typer.Typer()
    app.command()(table)
    printed = CliRunner().invoke(app, [str(folder), "--format", format]).stdout
    assert ("0.6666" if format == "csv" else "66.67") in printed
    assert "nan" not in printed.lower()
    assert ("Doe, 2020." in printed) == (format in ("text", "md"))
    assert "step" in render(tabulate([read_result(folder / "exp9/pre")]), format)


@pytest.fixture
def hostile(tmp_path):
    corpus = CORPUS | {"name": "two\nlines\x1b", "credit": HOSTILE}
    return tabulate([read_result(write_step(tmp_path / "exp_1/a", step=HOSTILE, corpus=corpus))])


def test_a_markdown_parser_reads_names_back_as_text(hostile):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(render(hostile, "md"))
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text"}
    assert {"exp_1", HOSTILE, "two lines", f"Data: {HOSTILE}"} <= {p.content for p in parts}
    assert sum(token.type == "td_open" for token in tokens) == 8


def test_csv_holds_no_formula(hostile):
    [row] = csv.DictReader(io.StringIO(render(hostile, "csv")))
    assert (row["step"], float(row["dev_f1"])) == (f"'{HOSTILE}", 2 / 3)


def test_latex_is_escaped(hostile):
    latex = render(hostile, "latex")
    assert latex.startswith("\\begin{tabular}{llllrrrr}\n")
    assert r"exp\_1" in latex
    assert r"\textbackslash{} 50\% \#1 \$x\textasciicircum{}2\$ \{h\}" in latex
    assert r"\textless{}f\textgreater{} \&amp;" in latex


def test_a_folder_with_nothing_to_show_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        results(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no finished steps"):
        results(tmp_path)
    write_step(tmp_path / "exp/pre", {"pretraining": {}})
    with pytest.raises(InputError, match="has span scores"):
        results(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", b'{"format": 99}', "run.json has format 99.*Upgrade"),
        ("run.json", b'{\n"format": ', "run.json:2 is not valid JSON"),
        ("run.json", b"[]", "no JSON object"),
        ("run.json", b"\x80", "not UTF-8"),
        ("run.json", b'{"format": 1}', "kind: field required"),
        ("metrics.json", b'{"dev": {"f1": "high"}}', r"metrics.json is damaged .*dev\.f1"),
        ("metrics.json", None, "metrics.json is missing"),
    ],
)
def test_a_damaged_step_is_named(tmp_path, name, content, message):
    path = write_step(tmp_path / "exp/a") / name
    path.unlink()
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        results(tmp_path)
