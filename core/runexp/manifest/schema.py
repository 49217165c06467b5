"""The keys of a manifest."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    StrictFloat,
    StrictInt,
    WrapValidator,
)

from runexp.api.components import (
    Component,
    EncoderChoice,
    HeadChoice,
    InputPath,
    LossChoice,
    ObjectiveChoice,
    StepName,
    StrategyChoice,
)
from runexp.api.specs import Options, resolve
from runexp.data.normalising import Normalisation
from runexp.data.positions import PositionRule
from runexp.data.records import Example

Count = Annotated[StrictInt, Field(ge=1)]
Seed = Annotated[StrictInt, Field(ge=0, lt=2**32)]
Amount = Annotated[StrictFloat, Field(ge=0)]
Precision = Literal["auto", "mixed", "fp32", "bf16", "fp16"]
Table = dict[str, Any]

MAX_F1_LOSS = 0.5


class Outline(Options):
    """The top level. Its tables are checked one by one, so that all errors come at once."""

    description: str = ""
    seed: Seed = 13
    plugins: tuple[InputPath, ...] = ()
    """Local .py files of plugins."""
    extends: str | None = None
    data: Table = Field(default_factory=dict)
    defaults: Table = Field(default_factory=dict)
    pretrain: dict[str, Table] = Field(default_factory=dict)
    runs: dict[str, Table] = Field(default_factory=dict)
    ensembles: dict[str, Table] = Field(default_factory=dict)
    exports: dict[str, Table] = Field(default_factory=dict)


class StepSettings(Options):
    kind: ClassVar[str]
    section: ClassVar[str]
    # Keys that do not change the result, and so are no part of the fingerprint.
    incidental: ClassVar[frozenset[str]] = frozenset({"description"})

    description: str = ""
    """What the step is for. `runexp plan` prints it."""


class TrainingSettings(StepSettings):
    incidental: ClassVar[frozenset[str]] = StepSettings.incidental | {
        "micro_batch_size",
        "gradient_checkpointing",
        "checkpoint_minutes",
        "checkpoint_steps",
    }

    encoder: EncoderChoice
    """Name an encoder, or a step to start from as `init`."""
    init: StepName | None = None
    """Start from that step's encoder; from a run, its head as well."""
    strategies: tuple[StrategyChoice, ...] = ()
    seed: Seed = 13
    epochs: Count = 3
    steps: Annotated[StrictInt, Field(ge=0)] | None = None
    """Train for this many optimiser steps, whatever `epochs` says."""
    batch_size: Count = 32
    """Windows in each optimiser step, however many processes share it."""
    learning_rate: Amount = 5e-5
    head_learning_rate: Amount = 1e-3
    weight_decay: Amount = 0.01
    warmup: Annotated[StrictFloat, Field(ge=0, lt=1)] = 0.06
    """The share of training over which the rates rise. They then fall linearly to zero."""
    clip: Amount = 1.0
    """The greatest gradient norm, or 0 for no clipping."""
    precision: Precision = "auto"
    positions: PositionRule | None = None
    normalise: tuple[Normalisation, ...] = ()
    """By default, that of the step's data."""
    max_length: Annotated[StrictInt, Field(ge=4)] | None = None
    """The most tokens in a window, if fewer than the encoder allows."""
    micro_batch_size: Count | None = None
    """The most windows that a process reads at once. By default, as many as fit."""
    gradient_checkpointing: StrictBool = False
    checkpoint_minutes: Annotated[StrictFloat, Field(gt=0)] = 5.0
    checkpoint_steps: Count | None = None
    """Also write a checkpoint after every so many steps."""


class PretrainSettings(TrainingSettings):
    kind: ClassVar[str] = "pretrain"
    section: ClassVar[str] = "pretrain"

    objective: ObjectiveChoice
    """Name a pretraining objective; `runexp plugins` lists them."""


class RunSettings(TrainingSettings):
    kind: ClassVar[str] = "run"
    section: ClassVar[str] = "runs"

    head: HeadChoice
    """Name a head; `runexp plugins` lists them."""
    loss: LossChoice | None = None
    """Each head has a default."""
    nested: StrictBool | None = None
    patience: Count | None = None
    """Stop after this many epochs without a better dev F1."""
    pseudo_labels: StepName | None = None
    """Also train on the unlabelled text, as that step labels it."""
    pseudo_floor: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    """Keep only the records in which it is this sure of every span, for or against."""
    # These make several steps of one, and are gone before those are validated.
    folds: None = Field(None, exclude=True)
    seeds: None = Field(None, exclude=True)
    sweep: None = Field(None, exclude=True)

    def head_for(self, train: Sequence[Example]) -> Component:
        """The head, with the options that it takes from the training data."""
        head = self.head
        if head.spec.settle is None:
            return head
        return replace(head, options=resolve(head.spec.settle)(head.options, train))


def _share_or_fit(value: Any) -> float | str:
    if value == "fit":
        return "fit"
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f'should be a share of the total weight, 0 to 1, or "fit"; not {value!r}.')
    return float(value)


def _numbers_or_fit(value: Any, numbers: Callable[[Any], Any]) -> Any:
    if isinstance(value, str) and value != "fit":
        raise ValueError(f'should be a list of numbers, or "fit"; not {value!r}.')
    return "fit" if value == "fit" else numbers(value)


if TYPE_CHECKING:
    Weights = tuple[float, ...] | Literal["fit"] | None
else:
    # Not a union, whose errors would come once for each of its sides.
    Weights = Annotated[
        tuple[StrictFloat, ...] | None,
        WrapValidator(_numbers_or_fit),
        PlainSerializer(lambda weights: weights),
    ]


class EnsembleSettings(StepSettings):
    kind: ClassVar[str] = "ensemble"
    section: ClassVar[str] = "ensembles"

    members: Annotated[tuple[StepName, ...], Field(min_length=1)]
    """List the runs or ensembles that vote."""
    weights: Weights = None
    threshold: Annotated[float | Literal["fit"], PlainValidator(_share_or_fit)] = 0.5
    hard: StrictBool = False
    """Count each predicted span as one vote, whatever its score."""
    nested: StrictBool | None = None
    trim: StrictBool = False
    """Take punctuation off the edges of spans."""
    fit_on: Literal["dev", "oof"] | None = None
    """By default, out-of-fold predictions where every member has them, and otherwise dev."""

    def fitting_split(self, splits: Container[str]) -> str:
        return self.fit_on or ("oof" if "oof" in splits else "dev")


class ExportSettings(StepSettings):
    kind: ClassVar[str] = "export"
    section: ClassVar[str] = "exports"

    model: StepName
    """Name the run or ensemble to export."""
    int8: StrictBool = False
    max_f1_loss: Amount = MAX_F1_LOSS
    """The points of F1, out of 100, that int8 may lose before the step fails."""


SECTIONS: dict[str, type[StepSettings]] = {
    model.section: model
    for model in (PretrainSettings, RunSettings, EnsembleSettings, ExportSettings)
}
