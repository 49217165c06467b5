"""Heads: from a vector for each position to scores, and from scores to spans."""

from pydantic import Field

from runexp.api import HeadSpec, Options, Spec, hookimpl


class HeadOptions(Options):
    dropout: float = Field(0.1, ge=0, lt=1)
    """Applied to the encoder's output."""


class SpanOptions(HeadOptions):
    max_width: int = Field(64, ge=1)
    """The most positions in a span."""


class BiaffineOptions(SpanOptions):
    size: int = Field(64, ge=1)
    """The size of the start and end projections."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        HeadSpec(
            name="biaffine",
            summary="One class for each span, decoded exactly to the best flat or nested set",
            options=BiaffineOptions,
            factory=f"{__name__}.biaffine:Biaffine",
            decoder=f"{__name__}.span_decoding:ExclusiveSpanDecoder",
            scores="exclusive_spans",
            default_loss="cross_entropy",
        ),
    ]
