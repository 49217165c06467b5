"""Each encoder's default learning rates and epochs, and its options for continued training."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from runexp.api import Component, Hints, InputError, RunError, checkpoint
from runexp_plugins.encoders import BilstmOptions, FusedOptions, HashedOptions, TransformerOptions
from runexp_plugins.encoders.configs import ENCODER_HALVES, depth_of, read_config
from runexp_plugins.encoders.fused_tokenizer import part_name
from runexp_plugins.encoders.words import BELOW

# BERT-base's layers, width and learning rate. A smaller model tolerates a higher rate.
LAYERS, WIDTH, RATE = 12, 768, 8e-5
LARGE_RATE = 2e-5
BILSTM = Hints(encoder="a BiLSTM", learning_rate=1e-2, head_learning_rate=1e-2, epochs=5, steps=600)
# The architectures with a SentencePiece tokenizer, which does better on whole windows.
SENTENCEPIECE = (
    "xlm-roberta",
    "xlm-roberta-xl",
    "camembert",
    "deberta-v2",
    "rembert",
    *ENCODER_HALVES,
)


def for_transformer(options: TransformerOptions) -> Hints:
    if options.model is None:
        rate = _rounded(min(2e-3, 0.128 / (options.size or WIDTH)))
        return Hints(encoder="a new transformer", learning_rate=rate, epochs=10, steps=1000)
    config = _config(options.model)
    widths = map(config.get, ("hidden_size", "dim", "d_model", "n_embd"))
    layers, width = options.layers or depth_of(config) or LAYERS, next(filter(None, widths), WIDTH)
    is_unset = "own_pieces" not in options.model_fields_set
    rate = LARGE_RATE if layers > LAYERS else RATE * (LAYERS / layers) ** 0.5 * WIDTH / width
    return Hints(
        encoder=f"a pretrained transformer of depth {layers} and width {width}",
        learning_rate=_rounded(rate),
        head_learning_rate=_rounded(max(3e-3, 2 * rate)),
        options={"own_pieces": True}
        if is_unset and config.get("model_type") in SENTENCEPIECE
        else {},
    )


def for_bilstm(options: BilstmOptions) -> Hints:
    if options.below:
        below = _hinted(options.below)
        changed = {} if below == options.below else {"below": below}
        return replace(options.below.hints, options=changed)
    return BILSTM


def for_hashed(options: HashedOptions) -> Hints:
    return replace(BILSTM, encoder="a new table of embeddings")


def for_fused(options: FusedOptions) -> Hints:
    """The hints of the part with the lowest learning rate. New parts use the head's rate."""
    lowest = min((part.hints for part in options.encoders), key=lambda hints: hints.learning_rate)
    parts = tuple(map(_hinted, options.encoders))
    return replace(lowest, options={} if parts == options.encoders else {"encoders": parts})


def _hinted(part: Component) -> Component:
    return Component(part.plugin, part.options.model_copy(update=part.hints.options))


def continue_transformer(options: TransformerOptions, folder: Path) -> TransformerOptions:
    return options.model_copy(update={"model": folder} if options.model else {})


def continue_bilstm(options: BilstmOptions, folder: Path) -> BilstmOptions:
    below = options.below and options.below.continued(folder / BELOW)
    return options.model_copy(update={"vectors": None, "below": below})


def continue_hashed(options: HashedOptions, folder: Path) -> HashedOptions:
    return options.model_copy(update={"start_from": None})


def continue_fused(options: FusedOptions, folder: Path) -> FusedOptions:
    parts = (part.continued(folder / part_name(at)) for at, part in enumerate(options.encoders))
    return FusedOptions(encoders=tuple(parts))


def _rounded(rate: float) -> float:
    return float(f"{rate:.1e}")


@cache
def _config(model: str | Path) -> dict[str, Any]:
    try:
        return read_config(checkpoint(model, "config"))
    except (InputError, RunError):
        # Planning works without the model. `prepare_encoder` reports the error before training.
        return {}
