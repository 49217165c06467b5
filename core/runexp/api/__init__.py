"""All that a plugin may import. `runexp.api` needs no torch; `runexp.api.nn` does."""

from runexp.api.hooks import hookimpl
from runexp.api.specs import (
    EncoderSpec,
    FormatSpec,
    HeadSpec,
    LossSpec,
    ObjectiveSpec,
    Options,
    StrategySpec,
)
from runexp.data.records import Example, Span
from runexp.errors import InputError, RunError

__all__ = [
    "EncoderSpec",
    "Example",
    "FormatSpec",
    "HeadSpec",
    "InputError",
    "LossSpec",
    "ObjectiveSpec",
    "Options",
    "RunError",
    "Span",
    "StrategySpec",
    "hookimpl",
]
