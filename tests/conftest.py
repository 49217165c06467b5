import gc
import logging
import os
import sys
import tarfile
from functools import cache
from importlib import metadata
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import forking
import tiny
from project import InProcess, Project
from runexp.api import registry
from runexp.execution.executor import use_executor

# Tiny models gain nothing from threads, and the suite must never need the network.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# The suite starts hundreds of processes, and each would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Imports and exports make millions of objects that last, which frequent collections search in vain.
gc.set_threshold(100_000)
forking.install()
# No test can tell whether a write has reached the disk, and the suite would wait for thousands.
os.fsync = lambda descriptor: None

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


_first_folder, _found_once = sys.path[0], cache(metadata.entry_points)


def _entry_points(group):
    """Search the installed packages once, unless a test has put a folder of its own on the path."""
    return (_found_once if sys.path[0] == _first_folder else metadata.entry_points)(group=group)


registry.entry_points = _entry_points


def pytest_collection_finish():
    """torch would build the same table of ONNX operators for each export, a third of its time."""
    # Small selections of tests need neither torch nor its exporter.
    if "torch" in sys.modules:
        from torch.onnx._internal.exporter._registration import ONNXRegistry

        ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))
    # Later garbage collections need not search what has been imported.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["RUNEXP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora, which is no part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real corpora are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="session")
def tiny_tagger(tmp_path_factory):
    return tiny.save_tagger(tmp_path_factory.mktemp("tiny-tagger"))


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Holds small models of every kind, from release 1. Tests must not change it."""
    folder = tmp_path_factory.mktemp("released")
    archive = Path(__file__).parent / "promises/stored/result1-model1-checkpoint1.tar.xz"
    with tarfile.open(archive) as stored:
        stored.extractall(folder, filter="data")
    return folder / "results" / "old"


@pytest.fixture(scope="session")
def rules(tmp_path_factory):
    """A model whose spans are known beforehand."""
    import runexp

    known = {
        "lexicon": {"city": ["Oakby", "Port Elm", "青川市"]},
        "patterns": {"code": r"\b\d{3}\b", "sum": r"=\S+"},
    }
    spans = [
        {"start": at, "end": at + 1, "label": n} for at, n in enumerate(["city", "code", "sum"])
    ]
    results, data = tmp_path_factory.mktemp("rules"), {"dev": [{"text": "abcd", "spans": spans}]}
    runexp.run({"name": "own", "models": {"known": known}}, data=data, results=results)
    return results / "own" / "known"


@pytest.fixture
def executor():
    with use_executor(in_process := InProcess()):
        yield in_process


@pytest.fixture
def launches(executor):
    """Train in this process, and list the steps that were trained or exported."""
    return executor.computed


@pytest.fixture
def no_dry_run(monkeypatch):
    """For a test whose exports are slow enough once."""
    monkeypatch.setattr("runexp.pipeline.runner.dry_run", lambda *_: None)


@pytest.fixture
def fresh_processes(monkeypatch):
    """Start each process as a new interpreter, which takes seconds. See forking.py."""
    monkeypatch.setenv("RUNEXP_FRESH", "1")


@pytest.fixture
def real_project(tmp_path, tiny_bert):
    """Its steps train in real worker processes."""
    return Project(tmp_path, tiny_bert)


@pytest.fixture
def project(real_project, launches):
    return real_project


@pytest.fixture
def cli(capsys):
    """Call the command in this process. Returns the exit status, stdout and stderr."""
    from runexp.cli import main

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return stopped.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture(autouse=True)
def _same_environment():
    """dask, for one, leaves PYTHONHASHSEED set, after which no process would be forked."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def _fresh_logger():
    yield
    log = logging.getLogger("runexp")
    log.handlers.clear()
    log.setLevel(logging.NOTSET)
