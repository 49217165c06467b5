"""A user's folder: a manifest, a corpus and results."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import runexp
import tiny
from runexp.execution.executor import Executor

FILES = [str(Path(__file__).with_name(name)) for name in ("spy.py", "faults.py")]
PLUGINS = f"plugins = {json.dumps(FILES)}"
# Its workers start in half the time, since they need not import transformers.
LSTM = 'encoder = { name = "bilstm", size = 16, embedding_size = 16 }'
HEADER = """
{top}
[data]
corpus = "corpus"

[defaults]
encoder = {{ name = "transformer", model = {model} }}
head = {{ name = "biaffine", size = 16 }}
epochs = 2
batch_size = 8
learning_rate = 5e-3
head_learning_rate = 1e-2
"""


class Project:
    def __init__(self, root, model):
        self.root, self.model = root, model
        self.manifest = root / "mine.toml"
        self.results = root / "results"
        self.corpus = tiny.save_corpus(root / "corpus")
        self.write()

    def write(self, steps="[runs.a]", top=""):
        model = json.dumps(str(self.model))
        text = HEADER.format(top=top, model=model) + steps.replace("MODEL", model)
        self.manifest.write_text(text, encoding="utf-8")
        return self

    def run(self, *overrides, **options):
        options.setdefault("results", self.results)
        return runexp.run(self.manifest, overrides=overrides, **options)

    def step(self, name="a"):
        return self.results / "mine" / name

    def read(self, file, step="a"):
        return json.loads((self.step(step) / file).read_bytes())

    def weights(self, step="a"):
        from safetensors.torch import load_file

        files = sorted((self.step(step) / "model").rglob("*.safetensors"))
        return {f"{file.stem}.{k}": v for file in files for k, v in load_file(file).items()}

    def command(self, *arguments, **options):
        """Run the real program in this folder."""
        line = [sys.executable, "-m", "runexp", *map(str, arguments)]
        return subprocess.run(line, cwd=self.root, capture_output=True, encoding="utf-8", **options)

    def start(self, *arguments, **options):
        """Start the real program, and do not wait for it."""
        line = [sys.executable, "-m", "runexp", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(line, cwd=self.root, **pipes, **options)

    def checkpoints(self):
        return sorted(self.results.glob(".store/*.work/checkpoints/step-*.pt"))

    def processes(self):
        """The launchers and workers that are alive."""
        found = psutil.process_iter(["cmdline"])
        return [p for p in found if any(f"{self.results}" in a for a in p.info["cmdline"] or ())]

    def watch(self, strategies="", *overrides, step="runs.a", **options):
        """Run with dropout off, and return the gradients and weights after each optimiser step."""
        import torch

        folder = tempfile.mkdtemp(dir=self.root)
        spy = f"{{ name = 'spy', folder = {json.dumps(folder)} }}"
        self.run(
            PLUGINS,
            f"{step}.strategies=[{spy}, {strategies}]",
            f"{step}.encoder.dropout=0",
            f"{step}.clip=0",
            "defaults.head.dropout=0",
            *overrides,
            **options,
        )
        return [torch.load(file) for file in sorted(Path(folder).iterdir())]


class InProcess(Executor):
    """Runs each job in this process, as a world of one."""

    def __init__(self):
        # The steps whose models were computed, and those whose stored models predicted.
        self.computed, self.predicted = [], []

    def launch(self, workspace, placement, stop):
        from runexp.execution.worker import run_job
        from runexp.training.progress import Meter
        from runexp.training.world import join

        job = workspace.read_job()
        if not job.quiet:
            is_prediction = job.function.endswith(":predict_splits")
            (self.predicted if is_prediction else self.computed).append(job.step)
        with join(workspace.launch / "ranks") as world:
            run_job(workspace, world, Meter("", None))
        return 0


def table_rows(printed):
    """The lines of the main table that a command printed, less its header."""
    return printed.split("\n\n")[1].splitlines()[1:]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def flat(tensors):
    import torch

    return torch.cat([tensors[name].flatten() for name in sorted(tensors)])


def distance(found, expected):
    """Between two sets of named tensors, as a share of the second's norm."""
    return float((flat(found) - flat(expected)).norm() / flat(expected).norm())


def vote(members, weights, threshold, **rules):
    from runexp.ensemble.voting import fit_vote

    return fit_vote(members, weights, threshold, **rules).combine(members)
