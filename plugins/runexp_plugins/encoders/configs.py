"""Reading and checking a checkpoint's config.json, without importing torch."""

import json
from pathlib import Path
from typing import Any

from runexp.api import InputError, checkpoint
from runexp_plugins.encoders import TransformerOptions

# The encoder-decoder models whose encoder transformers can load alone.
ENCODER_HALVES = ("t5", "mt5", "umt5")


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / name} is not valid JSON ({error}). Replace it.") from error


def depth_of(config: dict[str, Any]) -> int | None:
    keys = ("num_hidden_layers", "n_layers", "n_layer", "num_layers")
    return next(filter(None, map(config.get, keys)), None)


def refuse_own_code(model: str | Path, config: dict[str, Any]) -> None:
    """Refuse remote code. Without it, transformers would silently build the base architecture."""
    if any(key.startswith(("AutoModel", "AutoConfig")) for key in config.get("auto_map") or ()):
        raise InputError(
            f"the model {model} needs code of its own (its config has `auto_map`), which runexp "
            "never runs. Choose an architecture that transformers has, or write an encoder plugin."
        )


def revision(model: str | Path | None) -> str:
    """The commit of a hub model. A folder needs none: its content is fingerprinted."""
    return checkpoint(model, "config").name if isinstance(model, str) else ""


def encoder_revision(options: TransformerOptions) -> str:
    return revision(options.model)


def prepare_encoder(options: TransformerOptions) -> None:
    if options.model is None:
        return
    config = read_config(checkpoint(options.model, "config"))
    refuse_own_code(options.model, config)
    if config.get("is_encoder_decoder") and config.get("model_type") not in ENCODER_HALVES:
        raise InputError(f"the model {options.model} has a decoder. Give an encoder, such as BERT.")
    if options.layers and options.layers > (depth := depth_of(config) or options.layers):
        raise InputError(
            f"`layers` is {options.layers}, but {options.model} has only {depth}. Lower it."
        )
    checkpoint(options.model, "tokenizer" if options.random_weights else "all")
