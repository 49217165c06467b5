"""Each of these fails if its strategy does nothing."""

import pytest
import torch

from project import distance, flat
from runexp import Example, Span
from runexp.api.nn import NO_TAP, Batch, Embedded, Outcome, Progress, Scores, Training
from runexp.api.registry import installed
from runexp.api.specs import resolve
from runexp.testing import Subject

STILL = {"name": "bilstm", "size": 8, "embedding_size": 8, "min_count": 1, "dropout": 0}
ROWS = torch.arange(200).repeat_interleave(5)


def strategy(name, **options):
    spec = installed().get("strategy", name).spec
    return resolve(spec.factory)(spec.options(**options), Training(None, None, 0, (), (), None))


def batch(step=0):
    return Batch((), {}, None, [(0, step, place) for place in range(200)])


def test_pgd_follows_the_gradient_at_each_point_and_stays_within_epsilon():
    embedded, visited = [Embedded(torch.zeros(1, 2), None, torch.tensor([0]))], []

    def gradients_at(shifts):
        visited.append(shifts[0].tolist())
        return [torch.tensor([[0.0, 7.0]])]

    pgd = strategy("pgd", steps=2, alpha=1, epsilon=1.2)
    [shift] = pgd.perturb_embeddings(embedded, [torch.tensor([[5.0, 0.0]])], gradients_at)
    assert visited == [[[1, 0]]]
    torch.testing.assert_close(shift, torch.full((1, 2), 1.2 / 2**0.5))


def test_pgd_in_the_loop_finds_what_fgm_does_in_one_step_and_more_in_three(project):
    fgm, one, three = (
        project.watch(choice, "runs.a.steps=1")[0]["gradients"]
        for choice in ("'fgm'", "{name='pgd', steps=1, alpha=0.8}", "{name='pgd', alpha=0.8}")
    )
    assert distance(one, fgm) < 1e-5 and distance(three, fgm) > 1e-3


def test_awp_averages_in_the_gradient_at_worse_weights_and_restores_them():
    awp = {"name": "awp", "epsilon": 0.1, "start": 0.5}
    with Subject(encoder=STILL, head={"name": "softmax", "dropout": 0}, strategy=awp).trial() as t:
        model, windows = t.task.model, t.loop.batches(0)[0]
        named = dict(model.named_parameters())
        weights = flat(named).detach().clone()
        found = []
        for done in (0.4, 0.6):
            t.loop.gradient.compute(windows, Progress(0, 0, done))
            found.append({name: p.grad.clone() for name, p in named.items()})
        assert torch.equal(flat(named), weights)
        for name, p in named.items():
            if p.dim() > 1:
                p.data += 0.1 * p.norm() * found[0][name] / found[0][name].norm()
        whole = Batch.of(windows, (), t.task.encoder.tokenizer, torch.device("cpu"))
        loss = t.task.forward(whole, NO_TAP).losses.sum() / whole.mask.sum()
        worse = dict(zip(named, torch.autograd.grad(loss, list(named.values())), strict=True))
    assert distance(found[1], {name: (found[0][name] + worse[name]) / 2 for name in named}) < 1e-5
    assert distance(found[1], found[0]) > 1e-2


@pytest.mark.parametrize("kind", ["tags", "pointers"])
def test_rdrop_adds_the_symmetric_divergence_of_two_passes(kind):
    logits, mask = torch.tensor([[[[0.0, 1.0]]], [[[2.0, -1.0]]]]), torch.tensor([[True]])
    passes = (Outcome(torch.tensor([1.0 + 2 * i]), Scores(kind, logits[i], mask)) for i in (0, 1))
    family = torch.distributions.Categorical if kind == "tags" else torch.distributions.Bernoulli
    p, q, kl = family(logits=logits[0]), family(logits=logits[1]), torch.distributions.kl_divergence
    found = strategy("rdrop", alpha=3).objective(lambda: next(passes), None).losses
    torch.testing.assert_close(found, 2 + 3 * (kl(p, q) + kl(q, p)).sum()[None] / 2)


def test_ema_keeps_the_weighted_mean(project):
    (project.corpus / "dev.jsonl").unlink()
    seen = project.watch("{ name = 'ema', decay = 0.5 }", "runs.a.steps=3")
    a, b, c = (step["weights"]["head.bilinear"] for step in seen)
    torch.testing.assert_close(project.weights()["head.bilinear"], (a + 2 * b + 4 * c) / 7)


def test_spatial_dropout_drops_a_channel_for_a_whole_text():
    embedded = Embedded(torch.ones(1000, 20), None, ROWS)
    kept = strategy("spatial_dropout", rate=0.2).embeddings(embedded, batch()).view(200, 5, 20)
    assert kept.unique().tolist() == [0, 1.25] and (kept == kept[:, :1]).all()
    assert float(kept.mean()) == pytest.approx(1, abs=0.03) and not kept[0].equal(kept[1])


def test_embedding_dropout_drops_a_word_wherever_it_stands_in_the_step():
    embedded, drop = (
        Embedded(torch.ones(1000, 3), torch.arange(1000) % 500, ROWS),
        strategy("embedding_dropout", rate=0.2),
    )
    kept = drop.embeddings(embedded, batch())
    assert kept.unique().tolist() == [0, 1.25] and (kept == kept[:, :1]).all()
    assert kept[:500].equal(kept[500:]) and float(kept.mean()) == pytest.approx(1, abs=0.06)
    assert not kept.equal(drop.embeddings(embedded, batch(step=1)))


def test_entity_replacement_swaps_mentions_and_moves_the_other_spans():
    bank = Example(
        "0", "Bank of Oakby , Bo", (Span(0, 13, "ORG"), Span(8, 13, "LOC"), Span(16, 18, "PER"))
    )
    other = Example("1", "Ada Quill : Port Elm", (Span(0, 9, "PER"), Span(12, 20, "LOC")))
    swap = strategy("entity_replacement", rate=0.9)
    seen = {swap.examples([bank, other], epoch)[0] for epoch in range(40)}
    assert {tuple(e.text[span.start : span.end] for span in e.spans) for e in seen} == {
        ("Bank of Oakby", "Oakby", "Bo"),
        ("Bank of Port Elm", "Port Elm", "Bo"),
        ("Bank of Oakby", "Oakby", "Ada Quill"),
    }
    assert swap.examples([bank, other], 3) == swap.examples([bank, other], 3)


def test_layerwise_rates_fall_with_depth():
    encoder = {"name": "transformer", "size": 64, "layers": 2}
    with Subject(encoder=encoder, strategy={"name": "layerwise_lr", "decay": 0.5}).trial() as trial:
        rates = {p: g["peak_lr"] for g in trial.loop.optimiser.param_groups for p in g["params"]}
        named = list(trial.task.model.named_parameters())
    for part, rate in {"head.": 1e-2, "layer.1": 3e-3, "layer.0": 1.5e-3, "embed": 7.5e-4}.items():
        assert {rates[parameter] for name, parameter in named if part in name} == {rate}
