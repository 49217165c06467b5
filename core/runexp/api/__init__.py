"""The plugin API, together with `runexp.api.formats` and `runexp.api.nn` (which needs torch)."""

from runexp.api.components import (
    Component,
    EncoderChoice,
    InputPath,
    NameOrPath,
    StepName,
)
from runexp.api.services import Submission, Submitter, TrackedStep, Tracker
from runexp.api.specs import (
    EncoderSpec,
    ExecutorSpec,
    FormatSpec,
    HeadSpec,
    Hints,
    LossSpec,
    ObjectiveSpec,
    Options,
    Spec,
    StepFacts,
    StrategySpec,
    TrackerSpec,
    hookimpl,
)
from runexp.errors import InputError, RunError
from runexp.hub import checkpoint
from runexp.records import Example, Span, Unknown, has_classes
from runexp.text.decoders import ClassDecoder, Decoder, PromptDecoder
from runexp.text.editing import replace_mentions, rewrite
from runexp.text.merging import NEAR_MISS, Guess, near_miss_floor
from runexp.text.schemas import Schema
from runexp.text.windows import Pieces, Query, Target, Tokenizer, Window

__all__ = [
    "NEAR_MISS",
    "ClassDecoder",
    "Component",
    "Decoder",
    "EncoderChoice",
    "EncoderSpec",
    "Example",
    "ExecutorSpec",
    "FormatSpec",
    "Guess",
    "HeadSpec",
    "Hints",
    "InputError",
    "InputPath",
    "LossSpec",
    "NameOrPath",
    "ObjectiveSpec",
    "Options",
    "Pieces",
    "PromptDecoder",
    "Query",
    "RunError",
    "Schema",
    "Span",
    "Spec",
    "StepFacts",
    "StepName",
    "StrategySpec",
    "Submission",
    "Submitter",
    "Target",
    "Tokenizer",
    "TrackedStep",
    "Tracker",
    "TrackerSpec",
    "Unknown",
    "Window",
    "checkpoint",
    "has_classes",
    "hookimpl",
    "near_miss_floor",
    "replace_mentions",
    "rewrite",
]
