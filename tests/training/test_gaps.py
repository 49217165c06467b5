"""What is unknown is not taught, by any head or loss."""

import itertools
import math
import re

import pytest
import torch
from seqeval.metrics.sequence_labeling import get_entities

from runexp import Example, Span
from runexp.api import Target, Unknown
from runexp.api.nn import NO_TAP, Batch, Scores
from runexp.testing import Subject
from runexp.text.windows import Gap, Window
from runexp.training.gaps import marked_scores
from runexp_plugins.heads import HeadOptions, bioes
from runexp_plugins.heads.tagging import Crf
from runexp_plugins.losses.crf_nll import CrfNll

NAMES = bioes.names("xy")
LEGAL = re.compile(r"(O|S-.|B-(.)(I-\2)*E-\2)*")
PATHS = [
    path
    for path in itertools.product(range(len(NAMES)), repeat=4)
    if LEGAL.fullmatch("".join(NAMES[tag] for tag in path))
]


def chance_of_gold(path, targets, gaps):
    """The probability that annotators who saw the spans of `path` would mark just `targets`."""
    found = get_entities([NAMES[tag] for tag in path])
    spans = [Target(start, last + 1, "xy".index(label)) for label, start, last in found]
    if not set(targets) <= set(spans):
        return 0
    return math.prod(
        max(
            (
                g.missing
                for g in gaps
                if g.start <= s.start and s.end <= g.end and g.label in (None, s.label)
            ),
            default=0,
        )
        for s in set(spans) - set(targets)
    )


@pytest.mark.parametrize(
    ("targets", "gaps"),
    [
        ([], [Gap(0, 4, None, 1)]),
        ([], [Gap(1, 3, 0, 1)]),
        ([Target(0, 1, 1)], [Gap(1, 4, 0, 1)]),
        ([Target(1, 3, 0)], [Gap(0, 1, None, 0.7), Gap(3, 4, None, 0.7)]),
        ([], [Gap(0, 4, None, 0.3)]),
        ([Target(0, 2, 1)], []),
    ],
)
def test_the_crf_sums_over_the_paths_that_agree_with_the_gold(targets, gaps):
    torch.manual_seed(0)
    head = Crf(HeadOptions(dropout=0), 5, "xy")
    for parameter in head.parameters():
        parameter.data.normal_()
    # The second window has a gap in any case, and padding.
    windows = [
        Window("a", "abcd", (), targets, gaps=gaps),
        Window("b", "ab", (), gaps=[Gap(0, 1, 0, 1)]),
    ]
    scores = head(torch.randn(2, 4, 5), torch.arange(4) < torch.tensor([[4], [2]]))
    gold = head.targets([targets, []], scores)
    found = CrfNll(None)(marked_scores(scores, gold, windows, head, 2), gold, None)[0]

    paths, moves = torch.tensor(PATHS), scores.transitions
    totals = scores.logits[0][range(4), paths].sum(1) + moves[paths[:, :-1], paths[:, 1:]].sum(1)
    totals = totals + moves[-1, paths[:, 0]] + moves[paths[:, -1], -1]
    chances = torch.tensor([float(chance_of_gold(path, targets, gaps)) for path in PATHS])
    expected = -(totals.softmax(0) * chances).sum().log()
    assert found.item() == pytest.approx(expected.item(), abs=1e-4)
    gradients = (
        torch.autograd.grad(loss, [*head.parameters()], retain_graph=True)
        for loss in (found, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", ["tags", "pointers"])
def test_a_span_is_marked_with_its_probability_times_the_share_that_is_marked(kind):
    head, shape = Crf(HeadOptions(), 1, "x"), (1, 2, 5) if kind == "tags" else (1, 2, 2, 1)
    scores = Scores(kind, torch.randn(shape), torch.ones(shape[:-1], dtype=torch.bool))
    gold = torch.zeros(shape[:-1] if scores.exclusive else shape, dtype=torch.long)
    windows = [Window("a", "ab", (), [], gaps=[Gap(0, 1, None, 0.75)])]
    before, after = (
        s.logits.softmax(-1)[..., 1:] if s.exclusive else s.logits.sigmoid()
        for s in (scores, marked_scores(scores, gold, windows, head, 1))
    )
    torch.testing.assert_close(after[0, 0], 0.25 * before[0, 0])
    torch.testing.assert_close(after[0, 1], before[0, 1])


def test_with_nothing_unknown_the_loss_gets_the_heads_own_scores():
    scores = Scores("tags", torch.randn(1, 2, 5), torch.ones(1, 2, dtype=torch.bool))
    assert marked_scores(scores, None, [Window("a", "ab", (), [])], None, 1) is scores


def gaps_of(trial, example):
    return [[tuple(gap) for gap in window.gaps] for window in trial.task.windows(example)]


def test_gold_that_a_window_cannot_teach_is_a_gap_and_not_a_negative():
    settings = {"max_length": 4, "positions": "words"}
    with Subject(head="softmax", settings=settings).trial() as trial:
        person = trial.task.description.labels.index("PER")
        cut = Example("7", "a b c Eli Marsh", (Span(6, 15, "PER"),))
        assert gaps_of(trial, cut) == [[(3, 4, person, 1)], []]
        inside_a_word = Example("8", "a Elis", (Span(2, 5, "PER"),))
        assert gaps_of(trial, inside_a_word) == [[(1, 2, person, 1)]]
        nested = Example(
            "9", "a Oakby b", (Span(0, 9, "PER"), Span(0, 1, "LOC"), Span(2, 7, "LOC"))
        )
        assert gaps_of(trial, nested) == [[(2, 3, person, 1)]]


@pytest.mark.parametrize("head", ["softmax", "crf", "biaffine", "global_pointer", "pointer"])
def test_an_unknown_label_costs_nothing_and_the_others_still_do(head):
    with Subject(head=head).trial() as trial:
        trial.train(60)

        def loss(*unknown):
            example = Example("7", "Bo left", (), unknown=unknown)
            windows, task = trial.task.windows(example), trial.task
            batch = Batch.of(windows, [(0, 0, 0)], task.encoder.tokenizer, trial.loop.world.device)
            return task.forward(batch, NO_TAP).losses.item()

        assert loss(Unknown(0, 2, "PER")) < 0.5 * min(loss(Unknown(0, 7, "LOC")), loss())
