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
# Incompatible settings: the key's path, and the rest of a sentence that starts with the key.
Conflict = tuple[KeyPath, str]


class TrainingSettings(Options):
    """The settings that supervised training and pretraining share."""

    # The import path of the `Task` class, so that settings can be read without torch.
    task: ClassVar[str]

    encoder: EncoderChoice
    """The encoder plugin. It is required unless `init` names a step to start from."""
    init: StepName | None = None
    """Start from that step's encoder and, if the step is a run, from its head."""
    strategies: tuple[StrategyChoice, ...] = ()
    """Plugins that change how it trains, such as "fgm" and "swa"."""
    seed: Seed = 13
    """Seeds initialisation, data order and dropout. By default, the manifest's seed."""
    epochs: Count = 3
    """Passes over train. A run keeps the epoch that was best on dev. By default, automatic."""
    steps: Annotated[StrictInt, Field(ge=0)] | None = None
    """Train for this many optimiser steps. It overrides `epochs`."""
    stop_after: Count | None = None
    """Stop after this many steps, without shortening the learning-rate schedule."""
    evaluate_every: Count | None = None
    """Evaluate every this many epochs, and after the last. By default, automatic."""
    batch_size: Count = 32
    """Windows per optimiser step, in total over all processes. By default, automatic."""
    learning_rate: Amount = 5e-5
    """AdamW's peak learning rate for the encoder. By default, automatic."""
    head_learning_rate: Amount = 1e-3
    """The peak learning rate for the head and other new layers. By default, automatic."""
    weight_decay: Amount = 0.01
    """AdamW's weight decay. It is not applied to biases and norms."""
    warmup: Annotated[StrictFloat, Field(ge=0, lt=1)] = 0.06
    """The share of training for learning-rate warm-up. The rates then fall linearly to zero."""
    clip: Amount = 1.0
    """The maximum gradient norm, or 0 for no clipping."""
    precision: Precision = "auto"
    """auto, mixed, fp32, bf16 or fp16. Stored predictions are always made in fp32."""
    positions: PositionRule | None = None
    """The unit that the model labels: "words" or "characters". By default, automatic."""
    normalise: tuple[Normalisation, ...] = ()
    """Mask "digits" or "letters" in the text. By default, as in the step's data."""
    fold_unicode: StrictBool = True
    """Read composed and decomposed accents, and full-width and ASCII forms, alike."""
    max_length: Annotated[StrictInt, Field(ge=4)] | None = None
    """The maximum tokens per window. A run's default is a little over its longest text."""
    micro_batch_size: Count | None = None
    """The maximum windows per forward pass. By default, it depends on the device."""
    gradient_checkpointing: StrictBool = False
    """Recompute a transformer's activations, which saves memory and costs time."""
    checkpoint_minutes: Annotated[StrictFloat, Field(gt=0)] = 5.0
    """Minutes between checkpoints."""
    checkpoint_steps: Count | None = None
    """Also write a checkpoint every this many steps."""

    def facts(self) -> StepFacts:
        epochs = self.epochs if self.steps is None else None
        return StepFacts(encoder=self.encoder.name, epochs=epochs)

    def conflicts(self) -> Iterator[Conflict]:
        by_role: dict[str, str] = {}
        for strategy in self.strategies:
            slot, role = strategy.spec.role or strategy.name, strategy.spec.role or "the same thing"
            if slot in by_role:
                both = f'"{by_role[slot]}" and "{strategy.name}"'
                yield ("strategies",), f"has {both}, which both do {role}. Keep one."
            by_role[slot] = strategy.name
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
    """The head plugin. By default, one that suits the labels. `runexp plugins` lists them."""
    loss: LossChoice | None = Field(None, validate_default=True)
    """The loss plugin. Each head has a default."""
    nested: StrictBool | None = None
    """Whether spans may lie inside each other. By default, true if over 1% of them overlap."""
    patience: Count | None = None
    """Stop after this many epochs without a better dev F1."""
    fold_case: StrictBool = False
    """Read a text in capitals or title case in lower case. Use it with the strategy "retyping"."""
    calibrate: StrictBool | None = None
    """Calibrate the scores and the threshold for keeping spans on dev, unless this is false."""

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
        """The head, with its data-dependent options filled in from train."""
        head = self.head
        assert head is not None
        if head.spec.settle is None:
            return head
        return replace(head, options=resolve(head.spec.settle)(head.options, train))
