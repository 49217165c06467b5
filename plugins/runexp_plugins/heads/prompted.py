"""Start and end pointers for whatever a prompt asks for, as in PaddleNLP's UIE.

UIE's pointers read each position alone, and leave it to attention to bring the prompt there. These
also compare each position with the prompt, which gives a shallow encoder a direct path.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from runexp.api import Target
from runexp.api.nn import Head, Scores, derive
from runexp_plugins.heads import PromptedOptions
from runexp_plugins.heads.pointer import START_LOGIT, both_ends, pointer_targets


class Prompted(Head):
    """Scores each position as the start and as the end of the prompt's answer."""

    def __init__(self, options: PromptedOptions, size: int, labels: Sequence[str]) -> None:
        super().__init__()
        self.dropout = nn.Dropout(options.dropout)
        self.pointers = nn.Linear(size, 2)
        self.queries, self.keys = (nn.Linear(size, 2 * options.size) for _ in range(2))
        nn.init.constant_(self.pointers.bias, START_LOGIT)

    def forward(self, vectors: Tensor, mask: Tensor, prompt: Tensor | None = None) -> Scores:
        assert prompt is not None
        vectors = self.dropout(vectors)
        prompt_mean = (vectors * prompt[..., None]).sum(1) / prompt.sum(1, keepdim=True)
        queries = self.queries(prompt_mean).unflatten(-1, (2, -1))  # (batch, start or end, channel)
        keys = self.keys(vectors).unflatten(-1, (2, -1))  # (batch, position, start or end, channel)
        match = (keys * (queries[:, None] * keys.shape[-1] ** -0.5)).sum(-1)
        logits = (self.pointers(vectors) + match)[..., None]
        return Scores("pointers", logits, derive(lambda m, p: both_ends(m & ~p), mask, prompt))

    def targets(self, spans: Sequence[Sequence[Target]], scores: Scores) -> Tensor:
        return pointer_targets(spans, scores)
