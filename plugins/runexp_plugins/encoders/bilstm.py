"""The `bilstm` encoder."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from runexp.api import Pieces
from runexp.api.nn import NO_TAP, Encoder, Tap
from runexp_plugins.encoders import BilstmOptions
from runexp_plugins.encoders.vectors import read_vectors
from runexp_plugins.encoders.words import BELOW, FEATURE_ROWS, PADDING, Words, spelling
from runexp_plugins.lstm import run_lstm

log = logging.getLogger("runexp")

WEIGHTS = "bilstm.safetensors"


class WordEmbeddings(Encoder):
    """Word embeddings: the input of a BiLSTM that is not stacked on another encoder."""

    tokenizer: Words

    def __init__(self, words: Words, table: Tensor) -> None:
        super().__init__()
        self.tokenizer, self.size = words, table.shape[1]
        self.table = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=PADDING)

    @classmethod
    def create(cls, options: BilstmOptions, texts: Sequence[Pieces]) -> Self:
        counts = Counter(spelling(piece, options.lowercase) for text in texts for piece in text)
        vectors: dict[str, Any] = {}
        for word, vector in read_vectors(options.vectors) if options.vectors else ():
            # Such files list the commoner spelling first.
            vectors.setdefault(spelling(word, options.lowercase), vector)
        common = [word for word, count in counts.most_common() if count >= options.min_count]
        words = Words(list(dict.fromkeys([*common, *vectors])), options.lowercase, options.spelling)
        if vectors:
            given = torch.from_numpy(np.stack(list(vectors.values())))
            table = torch.randn(len(words), given.shape[1]) * given.square().mean().sqrt()
            table[[words.ids[word] for word in vectors]] = given
            covered = len(counts.keys() & vectors.keys())
            log.info("%d of the corpus's %d words have a vector", covered, len(counts))
        else:
            table = torch.randn(len(words), options.embedding_size) * 0.3
        table[PADDING] = 0
        if words.features:
            table = torch.cat([table, torch.randn(FEATURE_ROWS, table.shape[1]) * 0.1])
        return cls(words, table)

    @classmethod
    def load(cls, options: BilstmOptions, folder: Path) -> Self:
        return cls(Words.load(options, folder), load_file(folder / "words.safetensors")["weight"])

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        save_file(self.table.state_dict(), folder / "words.safetensors")

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        vectors = self.table(inputs["words"])
        for name in self.tokenizer.features:
            # In the table, the feature embeddings come after the word embeddings.
            vectors = vectors + self.table(inputs[name] + len(self.tokenizer))
        return tap(vectors, inputs["words"], mask)


class Bilstm(Encoder):
    """Bidirectional LSTM layers above word embeddings or another encoder."""

    def __init__(self, options: BilstmOptions, below: Encoder) -> None:
        super().__init__()
        self.below, self.tokenizer, self.size = below, below.tokenizer, 2 * options.size
        self._stacked = options.below is not None
        self.pretrained = self._stacked and below.pretrained
        self.dropout = nn.Dropout(options.dropout)
        # One module a layer: cuDNN's dropout between layers would not follow the step's seed.
        self.lstms = nn.ModuleList(
            nn.LSTM(size, options.size, batch_first=True, bidirectional=True)
            for size in [below.size, *[self.size] * (options.layers - 1)]
        )

    @classmethod
    def create(cls, options: BilstmOptions, texts: Sequence[Pieces]) -> Self:
        if options.below:
            return cls(options, options.below.factory.create(options.below.options, texts))
        return cls(options, WordEmbeddings.create(options, texts))

    @classmethod
    def load(cls, options: BilstmOptions, folder: Path) -> Self:
        if options.below:
            below = options.below.factory.load(options.below.options, folder / BELOW)
        else:
            below = WordEmbeddings.load(options, folder)
        encoder = cls(options, below)
        encoder.lstms.load_state_dict(load_file(folder / WEIGHTS))
        return encoder

    def save(self, folder: Path) -> None:
        subfolder = folder / BELOW if self._stacked else folder
        subfolder.mkdir(exist_ok=True)
        self.below.save(subfolder)
        # Cloned, because on a GPU they are views of one buffer.
        save_file({k: w.clone() for k, w in self.lstms.state_dict().items()}, folder / WEIGHTS)

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        vectors = self.below(inputs, mask, tap)
        for lstm in self.lstms:
            vectors = run_lstm(lstm, self.dropout(vectors), mask)
        return vectors

    def new_parameters(self) -> Iterable[nn.Parameter]:
        return [*self.lstms.parameters(), *self.below.new_parameters()] if self._stacked else ()

    def depths(self) -> Mapping[nn.Parameter, int]:
        if self._stacked:
            return self.below.depths()
        stack = [self.below, *self.lstms][::-1]
        return {p: depth for depth, layer in enumerate(stack) for p in layer.parameters()}

    def checkpoint_activations(self) -> bool:
        return self.below.checkpoint_activations()
