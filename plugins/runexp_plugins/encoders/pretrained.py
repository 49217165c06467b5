"""Loading Hugging Face checkpoints, and refusing those that would load incorrectly."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from runexp.api import InputError
from runexp_plugins.encoders.configs import ENCODER_HALVES, read_config


def _config(folder: Path) -> Any:
    # Hide the load report, which lists every layer that `layers` drops. Missing keys are returned.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = read_config(folder).get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise InputError(
            f'the model in {folder} is of the type "{kind}", which transformers '
            f"{transformers.__version__} does not have. Upgrade that, or choose another model."
        )
    return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def refuse_other_positions(model: str | Path, folder: Path) -> None:
    """Refuse a position embedding type that transformers would silently ignore."""
    config, key = _config(folder), "position_embedding_type"
    kind = getattr(config, key, None)
    if kind not in (None, "absolute") and key not in {field.name for field in fields(config)}:
        raise InputError(
            f'the model {model} has {key} = "{kind}", which transformers does not implement for '
            f"{config.model_type}. It would load as another architecture, so choose another model."
        )


def read_model(
    kind: Any, folder: Path, layers: int | None, dropout: float | None, random: bool = False
) -> tuple[Any, list[str]]:
    """Load with the Auto class `kind`. Return the model and the names of any missing weights."""
    config = _config(folder)
    if kind is transformers.AutoModel and config.model_type in ENCODER_HALVES:
        kind = transformers.AutoModelForTextEncoding
    if layers is not None:
        config.num_hidden_layers = layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
    for key, value in config.to_dict().items():
        if dropout is not None and "dropout" in key and type(value) in (int, float):
            setattr(config, key, dropout)
    report: dict[str, list[str]] = {"missing_keys": []}
    common = {"config": config, "dtype": torch.float32, "trust_remote_code": False}
    try:
        if random:
            model = kind.from_config(**common)
        else:
            model, report = kind.from_pretrained(folder, output_loading_info=True, **common)
    except SafetensorError as error:
        raise InputError(f"{folder} is damaged or incomplete: {error}. Copy it again.") from error
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    return model, sorted(key for key in report["missing_keys"] if "pooler" not in key)


def read_tokenizer(folder: Path) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (ValueError, ImportError) as error:
        cause = str(error).strip()
        if "trust_remote_code" in cause:
            cause = "it needs code of its own, which runexp never runs"
        raise InputError(
            f"the tokenizer in {folder} cannot be loaded: {cause.rstrip('.')}. Choose a model "
            "that has a tokenizer.json."
        ) from error


def split_tagger(tagger: Any, folder: Path) -> tuple[Any, nn.Sequential, nn.Linear]:
    """Split a token classifier into its encoder, any intermediate layers and its classifier."""
    base, tags = tagger.base_model, tagger.config.num_labels
    *between, last = (m for m in tagger.children() if m is not base and [*m.parameters()])
    top, ids = nn.Sequential(*between), torch.arange(5)[None]
    if isinstance(last, nn.Linear) and last.out_features == tags:
        with torch.no_grad():
            if torch.allclose(last(top(base(ids)[0])), tagger(ids).logits, atol=1e-4):
                return base, top, last
    raise InputError(
        f"the model in {folder} does not end in a linear layer above its encoder, so runexp cannot "
        "run it. Predict with its own code, and give the files as `predictions`."
    )
