import os
import subprocess
import sys

import pytest

import tiny
from runexp.atomic import write_text

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs links, pipes and modes")


def test_a_link_and_the_mode_of_its_file_are_kept(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to(file)
    write_text(link, ["new"])
    assert link.is_symlink() and file.read_text() == "new" and file.stat().st_mode & 0o777 == 0o600


def test_a_named_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_text(pipe, ["青", "川"])
        assert reader.read() == "青川".encode() and pipe.is_fifo()


def test_standard_output_gets_the_records_alone_after_what_it_holds(tmp_path):
    source = tiny.write_lines(tmp_path / "in.jsonl", tiny.records(3))
    (link := tmp_path / "stdout").symlink_to("/dev/fd/1")
    log = tiny.write_lines(tmp_path / "log", [{"text": "earlier"}])
    with log.open("a") as out:
        command = [sys.executable, "-m", "runexp", "convert", source, "-o", link]
        subprocess.run(command, stdout=out, check=True)
    texts = [record["text"] for record in tiny.read_lines(log)]
    assert texts == ["earlier", *(record["text"] for record in tiny.records(3))]
    assert link.is_symlink()
