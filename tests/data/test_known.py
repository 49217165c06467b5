import hashlib
import logging
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.datasets.known import KNOWN, KnownCorpus, credit_for
from runexp.errors import RunError

CONTENT = b"in O\nElmford B-LOC\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file of an invented `ncap`, on a loopback mirror."""
    file = tmp_path / "site" / "owner" / "commit" / "train.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    files = {"train": (file.name, hashlib.sha256(CONTENT).hexdigest())}
    monkeypatch.setitem(KNOWN, "ncap", KnownCorpus("owner/commit", files, "A. Author"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("RUNEXP_CORPUS_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("RUNEXP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


def load(corpus="ncap"):
    return load_corpus(DataSettings(corpus=corpus), installed().formats())


def test_a_corpus_is_downloaded_once_and_credited(served, caplog):
    with caplog.at_level(logging.INFO, "runexp"):
        corpus = load()
    assert (corpus.name, corpus.splits["train"][0].text) == ("ncap", "in Elmford")
    assert "A. Author" in caplog.text
    served.unlink()
    assert load() == corpus


@pytest.mark.skipif(os.name != "posix", reason="it needs file modes")
@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_the_umask_decides_who_may_read_a_download(served, tmp_path, umask):
    earlier = os.umask(umask)
    try:
        load()
    finally:
        os.umask(earlier)
    [file] = (tmp_path / "cache").rglob("*.txt")
    assert file.stat().st_mode & 0o777 == 0o666 & ~umask


def test_a_changed_file_is_refused_and_not_cached(served, tmp_path):
    served.write_bytes(b"Elmford O\n")
    with pytest.raises(RunError, match="SHA256"):
        load()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_failed_download_gives_its_cause_and_a_remedy(served):
    served.unlink()
    with pytest.raises(RunError, match=r"(?s)404.*RUNEXP_CORPUS_MIRROR"):
        load()


def test_only_an_exact_copy_gets_the_credit(served):
    assert load(served.parent).credit == "A. Author"
    served.write_bytes(CONTENT + b"\n")
    assert load(served.parent).credit is None


@pytest.mark.parametrize("name", ["ncap", "wnut17"])
def test_the_pinned_hashes_are_those_of_the_real_files(corpora, name):
    files = [corpora / name / file for file, _ in KNOWN[name].files.values()]
    assert credit_for(files) == KNOWN[name].credit
