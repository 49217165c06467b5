"""Plugin specs, which describe a plugin without importing torch, and the hook that lists them."""

import ast
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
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

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def field_help(model: type[BaseModel]) -> dict[str, str]:
    """Each field's description, or else the docstring below it."""
    docstrings, fields = field_docstrings(model), model.model_fields.items()
    return {name: info.description or docstrings.get(name, "") for name, info in fields}


def field_docstrings(model: type) -> dict[str, str]:
    """pydantic's `use_attribute_docstrings` would parse the source of every model at start-up."""
    docstrings = {}
    for base in reversed(model.__mro__):
        if base is BaseModel or not inspect.get_annotations(base):
            continue
        try:
            source = inspect.getsource(base)
        except (OSError, TypeError):
            continue  # It was made by `create_model` or in a notebook, and has no source file.
        # The `if` lets an indented class parse.
        tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
        definition = next(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = inspect.cleandoc(text)
    return docstrings


# The object itself, or "package.module:name" to import it only when a run needs it.
Reference = str | Callable[..., Any]


def resolve(reference: Reference) -> Any:
    return resolve_name(reference) if isinstance(reference, str) else reference


@dataclass(frozen=True, kw_only=True)
class StepFacts:
    """The step's settings that are passed to a plugin's `check`."""

    encoder: str
    # None when the step is bounded by a number of optimiser steps instead.
    epochs: int | None
    # Early stopping: the number of epochs without improvement, or None.
    patience: int | None = None


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What every plugin declares: its name, its options, and the factory that builds it."""

    kind: ClassVar[str]
    name: str
    summary: str
    factory: Reference
    options: type[Options] = Options
    # (options, facts) -> an error message if the plugin cannot work in that step, or None.
    check: Callable[[Any, StepFacts], str | None] | None = None
    # (options) -> str, naming the version of anything that it downloads. It must not import torch.
    revision: Reference | None = None
    # (options) -> None, called before any step trains, to download files and fail early.
    prepare: Reference | None = None
    # (options, folder) -> options for fine-tuning the model saved there, perhaps on another
    # machine. They must not refer to the model's original files. It must not import torch.
    continued: Reference | None = None
    # Increase it whenever results change. If None, any edit to the source invalidates results.
    version: int | None = None


@dataclass(frozen=True, kw_only=True)
class Hints:
    """An encoder's default hyperparameters, for keys that a manifest leaves out."""

    # A description for `runexp plan`, such as "a BiLSTM".
    encoder: str
    learning_rate: float = 5e-5
    head_learning_rate: float = 1e-3
    # The minimum numbers of epochs and optimiser steps.
    epochs: int = 3
    steps: int = 250
    # Defaults for the encoder's options.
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
    # The kinds of labels for which this is the default head.
    default_for: tuple[LabelKind, ...] = ()
    # (a Hugging Face model's name or folder) -> its encoder, head, labels and positions as in
    # runexp.json, or None if this head cannot load that model. It must not import torch.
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
    # Strategies with the same role, such as "weight averaging", are mutually exclusive.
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
