"""Choosing the tokens to mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from runexp.api import InputError, Pieces
from runexp.api.nn import Batch, on_host, upload
from runexp_plugins.encoders.transformer import Transformer


@dataclass(frozen=True)
class Masking:
    """The tokens of a batch that were chosen for masking."""

    # The rows and the columns of the tokens that are neither padding nor special.
    content: tuple[Tensor, ...]
    rows: Tensor  # (masked,)
    columns: Tensor  # (masked,)
    # Two uniform random numbers per masked token, from its window's generator.
    draws: Tensor  # (masked, 2)


def mask_token(encoder: Transformer) -> int:
    if encoder.frozen:
        raise InputError("the encoder is `frozen`, so pretraining cannot change it. Remove that.")
    if encoder.vocabulary.mask_token_id is None:
        raise InputError("the encoder's tokenizer has no mask token. Pretrain another model.")
    return encoder.vocabulary.mask_token_id


def choose_masks(batch: Batch, encoder: Transformer, rate: float) -> Masking:
    real, layout = batch.inputs["real"], encoder.tokenizer.layout
    first, stops = len(layout.before), on_host(real).sum(1) - len(layout.after)
    rows, columns, draws = [], [], []
    for row, (rng, stop) in enumerate(zip(batch.generators("mask"), stops.tolist(), strict=True)):
        # Rounded at random, so that short texts are masked at the rate too.
        number = max(1, int(rate * (stop - first) + rng.random()))
        rows += [row] * number
        columns += (first + rng.choice(stop - first, number, replace=False)).tolist()
        draws.append(rng.random((number, 2), dtype=np.float32))
    places = np.arange(real.shape[1])
    content = np.nonzero((places >= first) & (places < stops[:, None]))
    return Masking(
        tuple(upload(axis, real.device) for axis in content),
        *(upload(part, real.device) for part in (rows, columns, np.concatenate(draws))),
    )


def all_places(ids: Tensor) -> Tensor:
    return torch.arange(ids.shape[1], device=ids.device).expand_as(ids)


def log_frequencies(encoder: Transformer, texts: Sequence[Pieces]) -> Tensor:
    """(vocabulary,): log unigram frequencies, the initial output bias of a new language model."""
    ids = [token for text in texts for piece in text for token in encoder.tokenizer.ids(piece)]
    size = encoder.backbone.table.num_embeddings
    counts = torch.bincount(torch.tensor(ids, dtype=torch.long), minlength=size) + 0.1
    return (counts / counts.sum()).log()
