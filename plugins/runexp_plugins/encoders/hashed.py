"""The `hashed` encoder. Its n-grams are after Bojanowski and others, TACL 2017."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from runexp.api import Pieces, Window
from runexp.api.nn import NO_TAP, Batch, Encoder, Tap, derive
from runexp_plugins.encoders import HashedOptions
from runexp_plugins.encoders.ngrams import Ngrams, load_ngrams

WEIGHTS = "hashed.safetensors"
FIRST_DEVIATION = 0.05
# Pairs are learnt by heart most easily, so they are dropped this many times as often.
PAIR_DROPOUT = 4
WORDS_IN_BATCH = 256


class Hashed(Encoder):
    """The sum of the embeddings of a position's features. It sees no context."""

    tokenizer: Ngrams
    pretrained = False

    def __init__(self, options: HashedOptions, tokenizer: Ngrams) -> None:
        super().__init__()
        self.tokenizer, self.size, self._dropout = tokenizer, options.size, options.dropout
        self.table = nn.Embedding(len(tokenizer), options.size, padding_idx=0)
        self.table.weight.data *= FIRST_DEVIATION

    @classmethod
    def create(cls, options: HashedOptions, texts: Sequence[Pieces]) -> Self:
        encoder = cls(options, Ngrams.fit(options, texts))
        if source := options.start_from:
            encoder._start_from(source.factory.create(source.options, texts).eval(), texts)
        return encoder

    @torch.no_grad()
    def _start_from(self, source: Encoder, texts: Sequence[Pieces]) -> None:
        """Set the words' rows to the principal components of `source`'s vectors for them."""
        # Of a word's spellings, the commonest comes last, and so stays.
        pieces = [piece for piece, _ in reversed(Counter(chain.from_iterable(texts)).most_common())]
        words = {row: piece for piece in pieces if (row := self.tokenizer.row_of(piece))}
        if len(words) < 2:
            return
        alone, table = [Window("", [word], ()) for word in words.values()], self.table.weight
        parts = (alone[at : at + WORDS_IN_BATCH] for at in range(0, len(alone), WORDS_IN_BATCH))
        batches = (Batch.of(part, (), source.tokenizer, table.device) for part in parts)
        vectors = torch.cat([source(batch.inputs, batch.mask)[:, 0] for batch in batches])
        vectors -= vectors.mean(0)
        components = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -self.size :]
        table[list(words), : components.shape[1]] = components / components.std().clamp(min=1e-3)

    @classmethod
    def load(cls, options: HashedOptions, folder: Path) -> Self:
        encoder = cls(options, load_ngrams(options, folder))
        load_model(encoder, folder / WEIGHTS)
        return encoder

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        save_model(self, str(folder / WEIGHTS))

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        features = inputs["features"]  # (batch, position, feature)
        words = derive(lambda rows: rows[..., 0], features)
        if self.training and self._dropout:
            # A dropped feature looks like a new one, so the model learns to do without it.
            draws = torch.rand_like(features, dtype=torch.float)
            draws[..., self.tokenizer.width :] /= PAIR_DROPOUT
            features = features * (draws >= self._dropout)
        return tap(self.table(features).sum(2), words, mask)
