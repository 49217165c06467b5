import pytest
import torch

from project import distance
from runexp.api.nn import Batch, Tap
from runexp.steps import load_manifest
from runexp.steps.splits import Datasets
from runexp.testing import Subject
from runexp.training.assembly import assemble
from runexp_plugins.strategies.fgm import rescale


def test_fgm_equals_the_method_worked_one_example_at_a_time(project):
    overrides = ["runs.a.steps=1", "runs.a.encoder.dropout=0", "defaults.head.dropout=0"]
    [seen] = project.watch("{ name = 'fgm', epsilon = 0.3 }", *overrides, limit=5)
    manifest, cpu = load_manifest(project.manifest, overrides), torch.device("cpu")
    step = manifest.steps["a"]
    task, _ = assemble(step.settings, Datasets(manifest, 5).of(step).splits, {}, None, cpu)
    windows = [window for example in task.examples for window in task.windows(example)]
    for window in windows:
        batch = Batch.of([window], (), task.encoder.tokenizer, cpu)
        shift = torch.zeros(batch.inputs["ids"].shape[1], 32, requires_grad=True)
        for _ in ("clean", "adversarial"):
            loss = task.forward(
                batch, Tap(None, lambda e, shift=shift: e.vectors + shift)
            ).losses.sum()
            (loss / 2 / sum(len(w.pieces) for w in windows)).backward()
            shift = (0.3 * shift.grad / shift.grad.norm()).requires_grad_()
    expected = {name: parameter.grad for name, parameter in task.model.named_parameters()}
    assert distance(seen["gradients"], expected) < 1e-5


def test_a_window_with_no_usable_gradient_is_not_perturbed():
    gradient = torch.tensor([[3e-30, 0], [0, 4e-30], [0, 0], [torch.inf, 1], [1, 1]])
    found = rescale(gradient, torch.tensor([0, 0, 1, 2, 2]), 10)
    torch.testing.assert_close(found, torch.tensor([[6.0, 0], [0, 8], [0, 0], [0, 0], [0, 0]]))


def test_swa_keeps_the_mean_and_leaves_training_alone(project):
    (project.corpus / "dev.jsonl").unlink()
    plain = project.watch("", "data.hold_out=0")
    seen = project.watch("{ name = 'swa', start = 0.4, every = 5 }", "data.hold_out=0")
    assert distance(seen[-1]["weights"], plain[-1]["weights"]) == 0
    mean = torch.stack([seen[step - 1]["weights"]["head.bilinear"] for step in (5, 10, 12)]).mean(0)
    assert project.weights()["head.bilinear"] == pytest.approx(mean, abs=1e-6)


def test_fgm_can_start_late(project):
    plain = project.watch("", "runs.a.steps=4")
    late = project.watch("{ name = 'fgm', start = 0.5 }", "runs.a.steps=4")
    changed = [
        distance(a["gradients"], b["gradients"]) > 0 for a, b in zip(late, plain, strict=True)
    ]
    assert changed == [False, False, True, True]


@pytest.mark.parametrize("unpadded", [True, False])
def test_adversaries_act_after_the_embeddings_layer_norm(tiny_bert, unpadded):
    seen = []
    with Subject(encoder={"name": "transformer", "model": str(tiny_bert)}).trial() as trial:
        task, cpu = trial.task, torch.device("cpu")
        task.model.eval().encoder.backbone.unpadded = unpadded
        batch = Batch.of(trial.loop.batches(0)[0], (), task.encoder.tokenizer, cpu)
        task.forward(batch, Tap(None, lambda embedded: seen.append(embedded) or embedded.vectors))
    [output] = seen
    assert len(output.vectors) == batch.inputs["real"].sum()
    assert torch.allclose(output.vectors.std(1, correction=0), torch.tensor(1.0), atol=1e-3)


@pytest.mark.parametrize("size", [1e-40, 1e-25, 1e25])
def test_a_perturbation_has_its_norm_at_any_size_of_gradient(size):
    found = rescale(torch.full((2, 4), size), torch.tensor([0, 0]), 3)
    assert float(found.norm()) == pytest.approx(3, rel=1e-3)
