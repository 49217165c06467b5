"""What goes wrong in real worker processes."""

import os
import time
from pathlib import Path

import pytest

import runexp
import tiny
from project import LSTM, PLUGINS, distance, table_rows
from runexp.models.network import Network


def faulty(kind, rank=1):
    return f'{LSTM}\nstrategies = [{{ name = "fault", kind = "{kind}", rank = {rank} }}]\n'


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs signals and /dev/full")
@pytest.mark.parametrize(
    ("kind", "rank", "words"),
    [
        ("raise", 1, "rank 1 failed: ZeroDivisionError"),
        ("kill", 1, "rank 1 failed: it was ended by SIGKILL"),
        ("crash", 0, "rank 0 failed: it was ended by SIGSEGV"),
        ("nan", 0, "not finite for the records with ids 7."),
        ("disk", 0, "results is full. Free some space"),
    ],
)
def test_a_failure_is_named_and_all_ranks_stop(real_project, tmp_path, kind, rank, words):
    steps = f"[runs.a]\ncheckpoint_steps = 2\n{faulty(kind, rank)}"
    project, stamp = real_project.write(steps, top=PLUGINS), tmp_path / "stamp"
    done = project.command("mine.toml", "--nproc", 2, env=os.environ | {"FAULT_STAMP": str(stamp)})
    assert kind == "nan" or time.time() - stamp.stat().st_mtime < 30
    assert done.returncode == 1 and not project.processes()
    *_, message, log = done.stderr.splitlines()
    assert message.startswith("mine.toml: runs.a: rank") and words in message
    assert "Traceback" not in done.stderr
    trace = Path(log.removeprefix("Its log: ")).read_text()
    assert kind == "kill" or "most recent call" in trace


def test_independent_steps_finish_and_the_table_marks_the_rest(real_project):
    steps = f'[runs.a]\n{faulty("raise", 0)}[runs.b]\n{LSTM}\n[ensembles.v]\nmembers = ["a", "b"]'
    done = real_project.write(steps, top=PLUGINS).command("mine.toml")
    a, b, v = table_rows(done.stdout)
    assert done.returncode == 1 and a.endswith("failed") and v.endswith("not started: needs a")
    assert f"{100 * real_project.read('metrics.json', 'b')['test']['f1']:.2f}" in b


@pytest.mark.parametrize("where", ["forward", "backward"])
def test_out_of_memory_on_one_rank_gives_the_same_gradient(real_project, request, capfd, where):
    project = real_project.write(f"[runs.a]\n{LSTM}\nsteps = 2")
    fault = f"'fgm', {{ name = 'fault', kind = '{where}', rank = 1, fits = 1 }}"
    found = project.watch(fault, nproc=2)
    assert "rank 1 ran out of memory on 4 windows at step 1" in capfd.readouterr().err
    request.getfixturevalue("launches")
    for step, expected in zip(found, project.watch("'fgm'"), strict=True):
        assert distance(step["gradients"], expected["gradients"]) < 1e-5


def test_one_record_that_does_not_fit_says_what_to_change(project):
    with pytest.raises(runexp.RunError, match=r"record with id \d+ does not fit.*`max_length`"):
        project.watch("{ name = 'fault', kind = 'forward', fits = 0 }")


def test_prediction_splits_a_batch_that_does_not_fit(project, monkeypatch):
    project.run()
    texts, forward = [record["text"] for record in tiny.records(20)], Network.forward
    expected = [[span.key for span in e.spans] for e in runexp.load(project.step()).predict(texts)]

    def limited(network, inputs, mask):
        if len(mask) > 3:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return forward(network, inputs, mask)

    monkeypatch.setattr(Network, "forward", limited)
    found = runexp.load(project.step()).predict(texts)
    assert [[span.key for span in example.spans] for example in found] == expected


@pytest.mark.parametrize("saving", ["micro_batch_size=3", "gradient_checkpointing=true"])
def test_saving_memory_by_hand_keeps_the_gradient(project, monkeypatch, saving):
    from transformers.models.bert.modeling_bert import BertIntermediate

    calls, forward = [], BertIntermediate.forward
    monkeypatch.setattr(BertIntermediate, "forward", lambda *a: calls.append(1) or forward(*a))
    [plain], passes = project.watch("'pgd'", "runs.a.steps=1"), len(calls)
    [saved] = project.watch("'pgd'", "runs.a.steps=1", f"runs.a.{saving}")
    assert len(calls) > 2 * passes and distance(saved["gradients"], plain["gradients"]) < 1e-5


def test_weights_that_will_not_load_fail_before_any_step_trains(project, launches, caplog):
    broken = tiny.save_model(project.root / "broken")
    # The file is whole, so only loading it shows that its tensors have the wrong shape.
    wider = tiny.save_model(project.root / "wider", intermediate_size=96)
    (wider / "model.safetensors").replace(broken / "model.safetensors")
    caplog.set_level("INFO")
    with pytest.raises(runexp.RunError, match=r"runs\.b: .*mismatched_sizes"):
        project.write('[runs.a]\n[runs.b]\nencoder.model = "broken"').run()
    assert launches == [] and "checking 2 steps" in caplog.text
