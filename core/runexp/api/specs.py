"""Specs, in which a plugin describes itself without importing torch, and the hook for them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

import pluggy
from pydantic import BaseModel, ConfigDict

from runexp.records import LabelKind

PROJECT = "runexp"
hookimpl = pluggy.HookimplMarker(PROJECT)

ScoreKind = Literal["tags", "chain", "exclusive_spans", "multilabel_spans", "pointers", "classes"]


class Options(BaseModel):
    """Base of every options model. Unknown keys are errors, and docstrings become help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


# The object itself, or "package.module:name" to import it only when a run needs it.
Reference = str | Callable[..., Any]


def resolve(reference: Reference) -> Any:
    return resolve_name(reference) if isinstance(reference, str) else reference


@dataclass(frozen=True, kw_only=True)
class StepFacts:
    """What a plugin's `check` may know of the step that it is part of."""

    encoder: str
    # None when the step is bounded by a number of optimiser steps instead.
    epochs: int | None
    # Training stops after this many epochs without a gain, if it is set.
    patience: int | None = None


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What every plugin declares: its name, its options, and the factory that builds it."""

    kind: ClassVar[str]
    name: str
    summary: str
    factory: Reference
    options: type[Options] = Options
    # (options, facts) -> why the plugin cannot work in that step and what to do, or None.
    check: Callable[[Any, StepFacts], str | None] | None = None
    # (options) -> str, naming the version of anything that it downloads. It must not import torch.
    revision: Reference | None = None
    # (options) -> None, called before any step trains: download, and raise what would go wrong.
    prepare: Reference | None = None
    # (options, folder) -> options for a run that starts from a model saved there, perhaps on
    # another machine. They must not name files that it first came from. It must not import torch.
    continued: Reference | None = None
    # A number to raise whenever its results change. Without one, any edit to its source counts.
    version: int | None = None
    # Whether another plugin of its kind and name takes its place, where two would be an error.
    gives_way: bool = False


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What an encoder suggests for the keys that a manifest leaves out."""

    # What it is, for `runexp plan`: "a BiLSTM".
    encoder: str
    learning_rate: float = 5e-5
    head_learning_rate: float = 1e-3
    # It wants at least so many of each.
    epochs: int = 3
    steps: int = 250
    # Values for those of its own options that are left out.
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class EncoderSpec(Spec):
    """`factory` is an `Encoder` class."""

    kind: ClassVar[str] = "encoder"
    # (options, folder) -> Tokenizer, for a saved encoder. It must not import torch.
    tokenizer: Reference
    # (options) -> Hints. It must not import torch.
    hints: Reference | None = None


@dataclass(frozen=True, kw_only=True)
class HeadSpec(Spec):
    """`factory` is a `Head` class."""

    kind: ClassVar[str] = "head"
    # A `Decoder` class. It must not import torch.
    decoder: Reference
    scores: ScoreKind
    default_loss: str
    # (options, training examples) -> options, with those that depend on the data filled in. It
    # raises InputError for data that the head cannot learn, and must not import torch.
    settle: Reference | None = None
    # The labels for which a run that names no head gets this one.
    default_for: tuple[LabelKind, ...] = ()
    # (a Hugging Face model's name or folder) -> its encoder, head, labels and positions as in
    # runexp.json, or None if it is not this head's kind. It must not import torch.
    published: Reference | None = None


@dataclass(frozen=True, kw_only=True)
class LossSpec(Spec):
    """`factory` is a `Loss` class."""

    kind: ClassVar[str] = "loss"
    accepts: tuple[ScoreKind, ...]


@dataclass(frozen=True, kw_only=True)
class StrategySpec(Spec):
    """`factory` is a `Strategy` class."""

    kind: ClassVar[str] = "strategy"
    # A job that only one of a run's strategies can do, such as "weight averaging".
    role: str | None = None
    # Whether it reads labels or a head's scores, which pretraining does not have.
    needs_labels: bool = False
    # (options) -> whether it trains on the unlabelled split, which a new vocabulary then covers.
    uses_unlabelled: Callable[[Any], bool] = lambda options: False


@dataclass(frozen=True, kw_only=True)
class ObjectiveSpec(Spec):
    """`factory` is an `Objective` class."""

    kind: ClassVar[str] = "objective"


@dataclass(frozen=True, kw_only=True)
class FormatSpec(Spec):
    """`factory` is a `Format`."""

    kind: ClassVar[str] = "format"


@dataclass(frozen=True, kw_only=True)
class ExecutorSpec(Spec):
    """`factory` is a `Submitter` class."""

    kind: ClassVar[str] = "executor"


@dataclass(frozen=True, kw_only=True)
class TrackerSpec(Spec):
    """`factory` is a `Tracker` class."""

    kind: ClassVar[str] = "tracker"


KINDS = ("encoder", "head", "loss", "strategy", "objective", "format", "executor", "tracker")


@pluggy.HookspecMarker(PROJECT)
def runexp_plugins() -> Iterable[Spec]:
    """Return a spec for each plugin that this module provides, of any kinds."""
    raise NotImplementedError
