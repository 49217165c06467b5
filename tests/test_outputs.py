"""No command overwrites someone's work."""

import os
import signal
import subprocess
import sys

import pytest

import runexp
import tiny
from project import wait_until


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A step that ran on labelled.jsonl, and that disputes some of its labels."""
    root = tmp_path_factory.mktemp("trained")
    tiny.write_lines(root / "labelled.jsonl", tiny.records(20))
    manifest = {"name": "own", "models": {"known": {"patterns": {"PER": "left|saw"}}}}
    runexp.run(manifest, data={"dev": root / "labelled.jsonl"}, results=root / "results")
    (root / "texts.txt").write_text("Zed left Elmford today\nNobody saw it\n")
    return root


@pytest.fixture(params=["convert", "predict", "vote", "audit", "select", "report"])
def command(request, trained, cli, tmp_path):
    """Runs one command that writes, and has its output's path as `output`."""
    step, texts, labelled = (
        trained / n for n in ("results/own/known", "texts.txt", "labelled.jsonl")
    )
    name, *arguments = {
        "convert": ("out.csv", labelled),
        "predict": ("out.csv", step, texts),
        "vote": ("out.jsonl", labelled, labelled),
        "audit": ("out.csv", step),
        "select": ("out.csv", step, texts),
        "report": ("out.html", trained / "results"),
    }[request.param]

    def call(*more):
        return cli(request.param, *arguments, "-o", call.output, *more)

    call.output = tmp_path / name
    return call


def test_a_command_replaces_only_what_it_wrote_and_nobody_changed(command):
    command.output.touch()
    assert command()[0] == command()[0] == 0
    written = command.output.read_bytes()
    command.output.write_bytes(edited := written + b"x\n")
    status, _, message = command()
    assert status == 2 and "--overwrite" in message and command.output.read_bytes() == edited
    assert command("--overwrite")[0] == 0 and command.output.read_bytes() != edited


def test_one_command_does_not_replace_anothers_file(trained, cli, tmp_path):
    out = tmp_path / "gold.csv"
    assert cli("convert", trained / "labelled.jsonl", "-o", out)[0] == 0
    before = out.read_bytes()
    assert cli("predict", trained / "results/own/known", trained / "texts.txt", "-o", out)[0] == 2
    assert out.read_bytes() == before


@pytest.mark.parametrize("name", ["labelled.jsonl", "texts.txt"])
@pytest.mark.parametrize("call", [runexp.predict, runexp.select])
def test_no_flag_replaces_an_input_or_the_training_data(trained, call, name):
    before, model = (trained / name).read_bytes(), runexp.load(trained / "results/own/known")
    with pytest.raises(runexp.InputError, match="would be lost"):
        call(model, trained / "texts.txt", trained / name, overwrite=True)
    assert (trained / name).read_bytes() == before


def test_an_edited_labelling_config_is_not_replaced(trained, cli, tmp_path):
    command = (
        "convert",
        trained / "labelled.jsonl",
        "-o",
        tmp_path / "t.json",
        "--to",
        "label-studio",
    )
    assert cli(*command)[0] == cli(*command)[0] == 0
    (config := tmp_path / "t.config.xml").write_text("<View>mine</View>")
    assert cli(*command)[0] == 2 and config.read_text() == "<View>mine</View>"


def test_a_cache_that_cannot_be_written_stops_no_command(trained, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNEXP_CACHE", str(trained / "texts.txt"))
    command = "convert", trained / "labelled.jsonl", "-o", tmp_path / "out.jsonl"
    status, _, notes = cli(*command)
    assert status == 0 and "will take --overwrite" in notes and cli(*command)[0] == 2


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX limits and signals")
class TestAWriteThatIsCutShort:
    @staticmethod
    def start(source, output, before):
        program = f"{before}\nfrom runexp.cli import main\nmain()"
        line = [sys.executable, "-c", program, "convert", source, "-o", output]
        return subprocess.Popen(line, stderr=subprocess.PIPE, text=True)

    def test_by_a_size_limit_names_the_file(self, trained, tmp_path):
        limit = "import resource as r, sys; sys.dont_write_bytecode = True\n"
        limit += "r.setrlimit(r.RLIMIT_FSIZE, (99, 99))"
        with self.start(trained / "labelled.jsonl", tmp_path / "out.csv", limit) as process:
            assert f"{tmp_path / 'out.csv'}: File too large" in process.stderr.read()
        assert process.returncode == 1 and not any(tmp_path.iterdir())

    def test_by_sigterm_leaves_no_temporary_file(self, trained, tmp_path):
        stall = "import os, time; os.fsync = lambda _: time.sleep(600)"
        with self.start(trained / "labelled.jsonl", tmp_path / "out.jsonl", stall) as process:
            wait_until(lambda: any(file.stat().st_size for file in tmp_path.iterdir()))
            process.send_signal(signal.SIGTERM)
        assert process.returncode == 143 and not any(tmp_path.iterdir())
