"""The settings of the loop and of its two tasks. They need no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt, ValidationInfo, field_validator

from runexp.api.components import (
    Component,
    EncoderChoice,
    HeadChoice,
    KeyPath,
    LossChoice,
    ObjectiveChoice,
    StepName,
    StrategyChoice,
    validate,
    walk,
)
from runexp.api.specs import Options, StepFacts, resolve
from runexp.records import Example
from runexp.text.normalising import Normalisation
from runexp.text.positions import PositionRule

Count = Annotated[StrictInt, Field(ge=1)]
Seed = Annotated[StrictInt, Field(ge=0, lt=2**32)]
Amount = Annotated[StrictFloat, Field(ge=0)]
Precision = Literal["auto", "mixed", "fp32", "bf16", "fp16"]
# A combination that cannot work: a key, and words that read on from it.
Conflict = tuple[KeyPath, str]


class TrainingSettings(Options):
    """What the loop needs, whatever it trains."""

    # The `Task` class, which is imported only where torch is.
    task: ClassVar[str]
    # With no `calibrate`, a model that release 1 stored uncalibrated is as good as a new one.

    encoder: EncoderChoice
    """Name an encoder, or a step to start from as `init`."""
    init: StepName | None = None
    """Start from that step's encoder; from a run, its head as well."""
    strategies: tuple[StrategyChoice, ...] = ()
    """Plugins that change how it trains, such as "fgm" and "swa"."""
    seed: Seed = 13
    """Decides new weights, the order of the data and dropout. By default, the manifest's."""
    epochs: Count = 3
    """Passes over train. A run keeps the weights that were best on dev. By default, chosen."""
    steps: Annotated[StrictInt, Field(ge=0)] | None = None
    """Train for this many optimiser steps, whatever `epochs` says."""
    stop_after: Count | None = None
    """End after this many steps, though the rates fall as if training went on."""
    evaluate_every: Count | None = None
    """Evaluate after every so many epochs, and after the last. By default, chosen."""
    batch_size: Count = 32
    """Windows in each optimiser step, however many processes share it. By default, chosen."""
    learning_rate: Amount = 5e-5
    """AdamW's peak rate for the encoder. By default, chosen."""
    head_learning_rate: Amount = 1e-3
    """The same for the head, and for other new layers. By default, chosen."""
    weight_decay: Amount = 0.01
    """It is not applied to biases and norms."""
    warmup: Annotated[StrictFloat, Field(ge=0, lt=1)] = 0.06
    """The share of training over which the rates rise. They then fall linearly to zero."""
    clip: Amount = 1.0
    """The greatest gradient norm, or 0 for no clipping."""
    precision: Precision = "auto"
    """auto, mixed, fp32, bf16 or fp16. Stored predictions are always made in fp32."""
    positions: PositionRule | None = None
    """What spans are made of: "words" or "characters". By default, chosen."""
    normalise: tuple[Normalisation, ...] = ()
    """By default, that of the step's data."""
    max_length: Annotated[StrictInt, Field(ge=4)] | None = None
    """The most tokens in a window. By default, for a run, a little over its longest text."""
    micro_batch_size: Count | None = None
    """The most windows that a process reads at once. By default, chosen to suit the device."""
    gradient_checkpointing: StrictBool = False
    """Recompute a transformer's activations, which saves memory and costs time."""
    checkpoint_minutes: Annotated[StrictFloat, Field(gt=0)] = 5.0
    """The time between checkpoints."""
    checkpoint_steps: Count | None = None
    """Also write a checkpoint after every so many steps."""

    def facts(self) -> StepFacts:
        epochs = self.epochs if self.steps is None else None
        return StepFacts(encoder=self.encoder.name, epochs=epochs)

    def conflicts(self) -> Iterator[Conflict]:
        holders: dict[str, str] = {}
        for strategy in self.strategies:
            slot, role = strategy.spec.role or strategy.name, strategy.spec.role or "the same thing"
            if slot in holders:
                both = f'"{holders[slot]}" and "{strategy.name}"'
                yield ("strategies",), f"has {both}, which both do {role}. Keep one."
            holders[slot] = strategy.name
        for place, part in walk(self):
            check = part.spec.check if isinstance(part, Component) else None
            if check and (cause := check(part.options, self.facts())):
                yield place, f'is "{part.name}", which cannot work here: {cause}'


class PretrainingSettings(TrainingSettings):
    """The loop's settings, with an objective."""

    task: ClassVar[str] = "runexp.training.pretraining:Pretraining"

    objective: ObjectiveChoice
    """Name a pretraining objective; `runexp plugins` lists them."""

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        for index, strategy in enumerate(self.strategies):
            if strategy.spec.needs_labels:
                cause = "which needs labels, and pretraining has none. Move it to a run."
                yield ("strategies", index), f'is "{strategy.name}", {cause}'


class ExtractionSettings(TrainingSettings):
    """The loop's settings, with a head and a loss."""

    task: ClassVar[str] = "runexp.training.extraction:Extraction"

    head: HeadChoice | None = None
    """By default, one that suits the labels. `runexp plugins` lists them."""
    loss: LossChoice | None = Field(None, validate_default=True)
    """Each head has a default."""
    nested: StrictBool | None = None
    """Whether spans may lie inside each other. By default, true if over 1% of them overlap."""
    patience: Count | None = None
    """Stop after this many epochs without a better dev F1."""
    calibrate: StrictBool | None = None
    """Fit the scores, and which spans are kept, on dev. It is done unless this is false."""

    @field_validator("loss")
    @classmethod
    def _default_loss(cls, loss: Component | None, info: ValidationInfo) -> Component | None:
        if loss or not info.data.get("head"):
            return loss
        registry = (info.context or {})["plugins"]
        plugin = registry.get("loss", info.data["head"].spec.default_loss)
        return Component(plugin, validate(plugin.spec.options, {}, registry))

    def facts(self) -> StepFacts:
        return replace(super().facts(), patience=self.patience)

    def conflicts(self) -> Iterator[Conflict]:
        head, loss = self.head, self.loss
        if loss and not head:
            yield ("loss",), "needs a `head` that it fits. Name one, or leave both out."
        elif loss and head and head.spec.scores not in loss.spec.accepts:
            yield (
                ("loss",),
                f'is "{loss.name}", which takes scores of the kind {" or ".join(loss.spec.accepts)}'
                f', but the head "{head.name}" gives {head.spec.scores}. '
                f'Leave `loss` out to get "{head.spec.default_loss}".',
            )
        yield from super().conflicts()

    def head_for(self, train: Sequence[Example]) -> Component:
        """The head, with the options that it takes from the training data."""
        head = self.head
        assert head is not None
        if head.spec.settle is None:
            return head
        return replace(head, options=resolve(head.spec.settle)(head.options, train))
