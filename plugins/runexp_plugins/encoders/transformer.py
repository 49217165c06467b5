"""The `transformer` encoder: any Hugging Face encoder, with a vector for each position."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from runexp.api import InputError, Pieces, checkpoint
from runexp.api.nn import NO_TAP, Encoder, Tap
from runexp_plugins.encoders import TransformerOptions
from runexp_plugins.encoders.backbone import Backbone
from runexp_plugins.encoders.frozen import FeatureCache
from runexp_plugins.encoders.pretrained import (
    read_model,
    read_tokenizer,
    refuse_other_positions,
    split_tagger,
)
from runexp_plugins.encoders.scratch import new_bert
from runexp_plugins.encoders.subwords import (
    LAYOUT_FILE,
    PLACES_IN_TOKEN,
    Layout,
    Subwords,
    fast_subwords,
    slow_subwords,
)
from runexp_plugins.encoders.trimming import tokens_in_scripts, trim_embeddings, trim_tokenizer

log = logging.getLogger("runexp")

# The token limit for an architecture that has none.
DEFAULT_LIMIT = 512
TOP_WEIGHTS = "top.safetensors"
# A frozen model's output is clamped to this. A few channels of a pretrained model are many times
# as large as the rest, and would swamp the layers that learn from it.
FROZEN_RANGE = 3.0


class Transformer(Encoder):
    """A pretrained transformer, or a new BERT."""

    tokenizer: Subwords
    # If this model's vocabulary was trimmed from that of `source`, each token's id there.
    source_ids: Sequence[int] | None = None

    def __init__(
        self, model: Any, vocabulary: Any, source: Path | None, options: TransformerOptions
    ) -> None:
        super().__init__()
        # Layers on top of the Hugging Face encoder, which are saved in a separate file.
        self.top = nn.ModuleDict()
        if options.tagger and source:
            model, self.top["layers"], classifier = split_tagger(model, source)
            # Kept as plain tensors, for `Head.adopt` to copy.
            self.classifier = classifier.state_dict()
        # The source checkpoint, which may also hold a masked-LM head.
        self.source = source
        self.pretrained = source is not None
        self.frozen, self._pooling, self._cache = options.frozen, options.pooling, FeatureCache()
        if options.frozen:
            model.requires_grad_(False)
        self.backbone = Backbone(model)
        self.size = model.config.hidden_size
        # The Hugging Face tokenizer, which is saved so that the folder loads anywhere.
        self.vocabulary = vocabulary
        backend = getattr(vocabulary, "backend_tokenizer", None)
        if backend:
            self.tokenizer = fast_subwords(backend.to_str(), self._layout(), options.own_pieces)
        else:
            self.tokenizer = slow_subwords(vocabulary, self._layout())
        if self.tokenizer.shares_tokens:
            self.top["places"] = nn.Embedding(PLACES_IN_TOKEN, self.size)
            nn.init.zeros_(self.top.get_parameter("places.weight"))

    def _layout(self) -> Layout:
        vocabulary = self.vocabulary
        probe = vocabulary("a", return_special_tokens_mask=True)
        ids, special = probe["input_ids"], probe["special_tokens_mask"]
        before, after = ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
        positions = getattr(self.backbone.model.config, "max_position_embeddings", 0)
        limit = positions - self.backbone.first_position if positions > 0 else DEFAULT_LIMIT
        limit = min(limit, vocabulary.model_max_length) - len(before) - len(after)
        padding = vocabulary.pad_token_id or 0
        unknown = padding if vocabulary.unk_token_id is None else vocabulary.unk_token_id
        return Layout(before, after, padding, unknown, limit)

    @classmethod
    def create(cls, options: TransformerOptions, texts: Sequence[Pieces]) -> Self:
        if options.model is None:
            return cls(*new_bert(options, texts), None, options)
        folder = checkpoint(options.model, "tokenizer" if options.random_weights else "all")
        encoder = cls._read(folder, options, texts)
        if not encoder.backbone.unpadded:
            log.info("%s runs with padding, which is slower than without", options.model)
        if not encoder.backbone.reads_both_ways:
            log.warning(
                "%s is causal: a word sees none of those after it, which usually costs much F1. "
                "Choose an encoder such as BERT, or put a `bilstm` above it.",
                options.model,
            )
        return encoder

    @classmethod
    def load(cls, options: TransformerOptions, folder: Path) -> Self:
        applied = {"layers": None, "dropout": None, "trim_vocabulary": False}
        return cls._read(folder, options.model_copy(update=applied | {"random_weights": False}), ())

    @classmethod
    def _read(cls, folder: Path, options: TransformerOptions, texts: Sequence[Pieces]) -> Self:
        saved_by_runexp = (folder / LAYOUT_FILE).is_file()
        if not saved_by_runexp:
            refuse_other_positions(options.model or folder, folder)
        kind = "AutoModelForTokenClassification" if options.tagger else "AutoModel"
        model, missing = read_model(
            getattr(transformers, kind),
            folder,
            options.layers,
            options.dropout,
            options.random_weights,
        )
        if options.tagger and missing and not saved_by_runexp:
            raise InputError(
                f"the model {options.model} lacks the weights {', '.join(missing[:4])}, so it is "
                "no trained token classifier. Give a complete one."
            )
        if missing and not options.tagger:
            log.warning("%s lacks weights, which start at random: %s", folder, ", ".join(missing))
        model.get_input_embeddings().requires_grad_(not options.freeze_words)
        vocabulary, kept = read_tokenizer(folder), None
        if options.trim_vocabulary:
            kept = tokens_in_scripts(vocabulary, texts)
            log.debug("the vocabulary keeps %d of its %d tokens", len(kept), len(vocabulary))
            vocabulary = trim_tokenizer(vocabulary, kept)
            trim_embeddings(model, kept)
        encoder = cls(model, vocabulary, None if options.random_weights else folder, options)
        encoder.source_ids = kept
        if encoder.top.state_dict() and (folder / TOP_WEIGHTS).is_file():
            load_model(encoder.top, folder / TOP_WEIGHTS)
        return encoder

    def save(self, folder: Path) -> None:
        self.backbone.model.save_pretrained(folder)
        self.vocabulary.save_pretrained(folder)
        self.tokenizer.save(folder)
        if self.top.state_dict():
            save_model(self.top, str(folder / TOP_WEIGHTS))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self

    def _pooled(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        ids, real, first = inputs["ids"], inputs["real"], inputs["first"]
        if self._pooling == "first":
            return self.backbone(ids, real, first, tap)
        tokens = torch.arange(ids.shape[1], device=ids.device)
        stop = real.sum(1, keepdim=True) - len(self.tokenizer.layout.after)
        starts = torch.where(mask, first, stop)  # (batch, position)
        # A position that shares its token with the next one takes that token.
        ends = torch.maximum(torch.cat([starts, stop], 1)[:, 1:], starts + 1)
        inside = (tokens >= starts[..., None]) & (tokens < ends[..., None])
        hidden = self.backbone(ids, real, tokens.expand_as(ids), tap)  # (batch, token, size)
        return inside.to(hidden.dtype) @ hidden / (ends - starts)[..., None].to(hidden.dtype)

    def _features(self, inputs: Mapping[str, Tensor], mask: Tensor) -> Tensor:
        return self._pooled(inputs, mask).clamp(-FROZEN_RANGE, FROZEN_RANGE)

    def forward(self, inputs: Mapping[str, Tensor], mask: Tensor, tap: Tap = NO_TAP) -> Tensor:
        if not self.frozen:
            vectors = self._pooled(inputs, mask, tap)
        else:
            if self.training and mask.device.type == "cpu":
                vectors = self._cache.read(self._features, inputs, mask)
            else:
                vectors = self._features(inputs, mask)
            # To a strategy, the frozen model is one large embedding layer.
            vectors = tap(vectors, inputs["ids"].gather(1, inputs["first"]), mask)
        if "layers" in self.top:
            vectors = self.top["layers"](vectors)
        return vectors + self.top["places"](inputs["place"]) if "places" in self.top else vectors

    def new_parameters(self) -> Iterable[nn.Parameter]:
        return self.top["places"].parameters() if "places" in self.top else ()

    def depths(self) -> Mapping[nn.Parameter, int]:
        count = self.backbone.model.config.num_hidden_layers
        stacks = (m for m in self.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
        stack = next(stacks, nn.ModuleList())
        inside = {p: count - 1 - i for i, layer in enumerate(stack) for p in layer.parameters()}
        # Parameters registered before the layers are embeddings. Those after them are on top.
        depths, depth = {}, len(stack)
        for parameter in self.backbone.parameters():
            depth = depths[parameter] = inside.get(parameter, depth)
        return depths

    def checkpoint_activations(self) -> bool:
        model = self.backbone.model
        if model.supports_gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        return bool(model.supports_gradient_checkpointing)
