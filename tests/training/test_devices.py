"""What a GPU would show, without one."""

import os
from collections import Counter
from types import SimpleNamespace

import onnxruntime
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import runexp
from project import LSTM, PLUGINS, flat
from runexp.api.nn import Batch, Progress, on_host, upload
from runexp.api.registry import Registry
from runexp.errors import is_out_of_memory
from runexp.execution import launcher
from runexp.execution.job import Placement
from runexp.records import Example
from runexp.testing import Subject
from runexp.testing.devices import DEVICE, PretendDevice
from runexp.training import devices
from runexp.training.teachers import Teachers

aten = torch.ops.aten


class Operations(TorchDispatchMode):
    """Counts all operations, those that wait for a device, and those in double precision."""

    WAITING = (aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal)

    def __init__(self):
        super().__init__()
        self.all, self.waits, self.doubles = 0, Counter(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kind = function.overloadpacket
        indices = args[1] if kind in (aten.index, aten.index_put, aten.index_put_) else ()
        if kind in self.WAITING or any(getattr(i, "dtype", None) == torch.bool for i in indices):
            self.waits[kind.__name__] += 1
        result = function(*args, **(kwargs or {}))
        self.all += 1
        self.doubles += getattr(result, "dtype", None) == torch.float64
        return result


class Transfers(PretendDevice):
    """Counts the copies that the dispatcher does not see on a CPU."""

    def __init__(self, placed, waits):
        super().__init__(placed)
        self.waits = waits

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        is_read = name in ("tolist", "cpu") and args[0] in self._placed
        if is_read or name == "new_tensor" or (name == "tensor" and "device" in (kwargs or {})):
            self.waits[name] += 1
        return super().__torch_function__(func, types, args, kwargs)


def one_step(subject):
    with subject.trial(device=DEVICE) as trial:
        trial.train(1)
        model, batches = trial.task.model.train(), trial.loop.batches(0)
        placed = [*model.parameters(), *model.buffers()]
        with Operations() as seen, Transfers(placed, seen.waits):
            trial.loop.gradient.compute(batches[0], Progress(1, 0, 0.9))
        with seen:
            trial.loop._update_weights()
    return seen


@pytest.mark.parametrize("encoder", ["transformer", "bilstm"])
@pytest.mark.parametrize(
    "parts",
    [
        {"head": "softmax"},
        {"head": "crf"},
        {"head": "biaffine", "loss": "boundary_smoothing", "strategy": "fgm"},
        {"head": "global_pointer", "strategy": "embedding_dropout"},
        {"head": "pointer", "strategy": "pgd"},
    ],
    ids=lambda parts: parts["head"],
)
def test_a_step_waits_for_the_device_twice(tiny_bert, encoder, parts):
    options = {"model": str(tiny_bert)} if encoder == "transformer" else {}
    seen = one_step(Subject(encoder={"name": encoder, **options}, **parts))
    assert seen.waits == {"tolist": 1, "_local_scalar_dense": 1}


def test_nothing_needs_double_precision_where_the_device_lacks_it(monkeypatch):
    from runexp_plugins.losses import crf_nll

    single = crf_nll.widest_float(torch.device("mps"))
    monkeypatch.setattr(crf_nll, "widest_float", lambda _: single)
    assert one_step(Subject(head="crf", strategy="fgm")).doubles == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_chain_takes_four_operations_a_position_and_has_the_right_gradient(dtype):
    from runexp_plugins.losses.crf_nll import log_partition

    def plain(logits, mask, moves):
        totals = moves[-1, :-1] + logits[:, 0]
        for at in range(1, mask.shape[1]):
            reached = (totals[..., None] + moves[:-1, :-1]).logsumexp(1) + logits[:, at]
            totals = torch.where(mask[:, at, None], reached, totals)
        return (totals + moves[:-1, -1]).logsumexp(1)

    def run(function, length):
        torch.manual_seed(0)
        logits, moves = (3 * torch.randn(shape, dtype=dtype) for shape in [(3, length, 5), (6, 6)])
        moves[0, 2], moves[-1, 3], moves[1, -1] = -torch.inf, -1e4, -1e4
        mask = torch.arange(length) < torch.tensor([[length], [1], [length // 2]])
        with Operations() as seen:
            value = function(logits.requires_grad_(), mask, moves.requires_grad_())
            (value * torch.tensor([1, 2, 3])).sum().backward()
        return seen.all, (value, logits.grad, moves.grad)

    (short, _), (long, found) = run(log_partition, 100), run(log_partition, 200)
    assert long - short <= 4 * 100
    torch.testing.assert_close(found, run(plain, 200)[1], rtol=1e-3, atol=1e-3)


def test_an_uploaded_tensor_that_is_changed_is_read_again():
    with PretendDevice([]):
        tensor = upload([1, 2], DEVICE)
        tensor += 1
        assert on_host(tensor).tolist() == [2, 3]


def test_ranks_with_mixed_cards_and_an_idle_rank_train_in_fp16(real_project):
    (real_project.root / "cards.py").write_text(
        "import os, torch\n"
        "from runexp.api import StrategySpec, hookimpl\n"
        "from runexp.training import gradient\n"
        "if 'RANK' in os.environ:\n"
        "    own = [torch.bfloat16, torch.float16][int(os.environ['RANK'])]\n"
        "    gradient.choose_dtype = lambda *_: own\n"
        "@hookimpl\n"
        "def runexp_plugins():\n"
        "    return [StrategySpec(name='unused', summary='', factory=object)]\n"
    )
    steps = f"[runs.a]\n{LSTM}\nbatch_size = 1\nsteps = 20"
    real_project.write(steps, top='plugins = ["cards.py"]').run(nproc=2)
    record = real_project.read("run.json")
    assert record["hardware"]["precision"] == "float16" and record["skipped_steps"] < 16


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_step_with_a_gradient_that_is_not_finite_is_skipped(project, caplog, precision):
    seen = project.watch("{ name = 'fault', kind = 'gradient' }", f"runs.a.precision={precision}")
    first, skipped, *_, last = (flat(step["weights"]) for step in seen)
    assert first.equal(skipped) and last.isfinite().all() and not last.equal(first)
    assert project.read("run.json")["skipped_steps"] == 1 and "not finite: 1 step" in caplog.text
    assert f"CPU in {'bfloat16' if precision == 'bf16' else 'float32'}" in caplog.text


def test_gradients_that_stay_so_stop_the_run(project):
    with pytest.raises(runexp.RunError, match="not finite in 10 steps in a row, up to step 11"):
        project.watch("{ name = 'fault', kind = 'gradient', until = 99 }")


@pytest.fixture
def old_driver(monkeypatch):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Go")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", init)


def test_an_unusable_gpu_is_named_and_gets_no_ranks(project, old_driver, cli, caplog):
    assert launcher._take_own_devices(Placement(), threads=1) == 1
    project.write(f"[runs.a]\n{LSTM}\nsteps = 1").run()
    assert "too old (found version 12040)" in caplog.text and "whl/cu126" in caplog.text
    status, report, _ = cli("doctor")
    assert status == 1 and "FAILED  there is a GPU, but it cannot be used" in report
    with pytest.raises(runexp.InputError, match="too old"):
        devices.choose_device("cuda", 0)


def test_training_on_a_gpu_turns_cudnn_attention_off(monkeypatch, request):
    request.addfinalizer(lambda: torch.backends.cuda.enable_cudnn_sdp(True))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    cpu_ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda size, device: cpu_ones(size))
    assert devices.choose_device(None, 1) == torch.device("cuda", 1)
    assert not torch.backends.cuda.cudnn_sdp_enabled()

    def too_old(size, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch, "ones", too_old)
    with pytest.raises(runexp.InputError, match=r"no kernels for that card.*cu126"):
        devices.choose_device(None, 0)


def test_apples_gpu_is_used_on_request(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [devices.choose_device(name, 0).type for name in (None, "mps")] == ["cpu", "mps"]


@pytest.mark.parametrize(("limit", "most"), [("micro_batch_size = 2", 2), ("", 3)])
def test_pretraining_evaluates_within_its_memory(project, monkeypatch, limit, most):
    sizes, make = [], Batch.of

    def limited(windows, *others):
        if len(windows) > 3:
            raise RuntimeError("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")
        sizes.append(len(windows))
        return make(windows, *others)

    steps = '[pretrain.a]\nobjective = "mlm"\nencoder = { name = "transformer", model = MODEL }'
    project.write(f"{steps}\nsteps = 0\n{limit}", top=PLUGINS).run()
    expected, project.results = project.read("metrics.json"), project.root / "again"
    monkeypatch.setattr(Batch, "of", limited)
    project.run()
    assert max(sizes) <= most and sum(sizes) == 11
    assert project.read("metrics.json")["pretraining"] == pytest.approx(expected["pretraining"])


def test_onnx_runtimes_words_for_a_lack_of_memory_are_known():
    assert is_out_of_memory(runexp.RunError("Failed to allocate memory for requested buffer"))
    assert not is_out_of_memory(runexp.RunError("Failed to load the graph"))


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_an_export_does_not_fall_back_to_the_cpu_in_silence(released, monkeypatch):
    preloaded = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preloaded.append(True))
    with pytest.raises(runexp.InputError, match="could not start CUDA"):
        runexp.load(released / "onnx", device="cuda")
    assert preloaded
    with pytest.raises(runexp.InputError, match=r"int8 export.* only on the CPU"):
        runexp.load(released / "int8", device="cuda:0")


def test_an_export_teaches_a_student_that_is_on_a_gpu(released):
    folder, texts = released / "onnx/model", [Example("0", "Ada Quill went to Port Elm")]
    model = runexp.load(folder)
    student = SimpleNamespace(description=SimpleNamespace(labels=model.labels))
    teachers = Teachers({"a": folder}, Registry(), student, torch.device("cuda:0"))
    assert teachers.predict("a", texts) == list(model.stream(texts))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs an affinity mask")
@pytest.mark.parametrize(("asked", "threads"), [("", 1), ("0", 1), ("3", 3)])
def test_an_export_keeps_to_the_cores_that_it_is_allowed(released, monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    allowed, counts, usual = os.sched_getaffinity(0), [], onnxruntime.InferenceSession

    def session(file, options, providers, **others):
        counts.append(options.intra_op_num_threads)
        return usual(file, options, providers, **others)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        runexp.load(released / "onnx")
    finally:
        os.sched_setaffinity(0, allowed)
    assert set(counts) == {threads}


@pytest.mark.parametrize("form", ["_padded", "_packed"])
def test_both_forms_of_the_bilstm_are_torchs_own(form):
    from runexp_plugins import lstm as forms

    lstm, vectors = torch.nn.LSTM(3, 2, batch_first=True, bidirectional=True), torch.randn(3, 5, 3)
    found = getattr(forms, form)(
        lstm, vectors, (torch.arange(5) < torch.tensor([[2], [5], [1]])).numpy()
    )
    for row, length in enumerate([2, 5, 1]):
        torch.testing.assert_close(found[row, :length], lstm(vectors[row, :length])[0])
