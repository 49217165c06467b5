"""Encoders: from text to a vector for each position."""

from pydantic import Field

from runexp.api import EncoderSpec, NameOrPath, Options, Spec, hookimpl


class TransformerOptions(Options):
    model: NameOrPath
    """A Hugging Face model's name, or a folder that holds one."""
    layers: int | None = Field(None, ge=1)
    """Keep only this many of its first layers."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """In place of every dropout rate in the model's own configuration."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        EncoderSpec(
            name="transformer",
            summary="Any Hugging Face encoder, run without padding outside attention",
            options=TransformerOptions,
            factory=f"{__name__}.transformer:Transformer",
            tokenizer=f"{__name__}.subwords:load_subwords",
            revision=f"{__name__}.hub:encoder_revision",
            prepare=f"{__name__}.hub:prepare_encoder",
        ),
    ]
