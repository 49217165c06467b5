"""All that a plugin may import, with `runexp.api.formats` and `runexp.api.nn` (needs torch)."""

from runexp.api.components import (
    Component,
    EncoderChoice,
    InputPath,
    NameOrPath,
    StepName,
)
from runexp.api.hooks import hookimpl
from runexp.api.specs import (
    EncoderSpec,
    FormatSpec,
    HeadSpec,
    LossSpec,
    ObjectiveSpec,
    Options,
    Spec,
    StepFacts,
    StrategySpec,
)
from runexp.api.text import (
    NEAR_MISS,
    ClassDecoder,
    Decoder,
    Guess,
    Pieces,
    PromptDecoder,
    Schema,
    Target,
    Tokenizer,
    Window,
)
from runexp.data.records import Example, Span, has_classes
from runexp.errors import InputError, RunError

__all__ = [
    "NEAR_MISS",
    "ClassDecoder",
    "Component",
    "Decoder",
    "EncoderChoice",
    "EncoderSpec",
    "Example",
    "FormatSpec",
    "Guess",
    "HeadSpec",
    "InputError",
    "InputPath",
    "LossSpec",
    "NameOrPath",
    "ObjectiveSpec",
    "Options",
    "Pieces",
    "PromptDecoder",
    "RunError",
    "Schema",
    "Span",
    "Spec",
    "StepFacts",
    "StepName",
    "StrategySpec",
    "Target",
    "Tokenizer",
    "Window",
    "has_classes",
    "hookimpl",
]
