"""Strategies: changes to how any model trains."""

from typing import Any

from pydantic import Field

from runexp.api import Options, Spec, StepFacts, StepName, StrategySpec, hookimpl

AVERAGING = "weight averaging"


class Delayed(Options):
    start: float = Field(0.0, ge=0)
    """The share of training, from 0 to 1, that passes before it begins."""


class Late(Options):
    start: float = Field(0.5, ge=0)
    """The share of training, from 0 to 1, that passes before it begins."""


class FgmOptions(Delayed):
    epsilon: float = Field(0.8, gt=0)
    """The L2 norm of each example's perturbation."""


class PgdOptions(FgmOptions):
    steps: int = Field(3, ge=1)
    """Steps of gradient ascent. Each costs a pass."""
    alpha: float = Field(0.3, gt=0)
    """The L2 norm of each of those steps. Their sum is projected to within `epsilon`."""


class RdropOptions(Options):
    alpha: float = Field(1.0, gt=0)
    """The weight of the divergence between the two passes."""


class RateOptions(Options):
    rate: float = Field(0.1, gt=0, lt=1)
    """The share of the channels, words or texts that is affected."""


class RetypingOptions(Options):
    case: float = Field(0.25, ge=0, le=1)
    """The share of the texts that is put in lower, upper or title case."""
    punctuation: float = Field(0.2, ge=0, le=1)
    """The share of the texts whose punctuation is removed, attached, detached or added."""
    redraw: bool = True
    """Draw new variants in each epoch. Turn it off for an encoder that caches its texts."""


class LayerwiseOptions(Options):
    decay: float = Field(0.9, gt=0, le=1)
    """Each layer's learning rate, as a share of that of the layer above."""


class DistillOptions(Options):
    teacher: StepName
    """The run or ensemble to learn from."""
    weight: float = Field(0.5, ge=0, le=1)
    """On labelled text, the weight of the teacher. The gold labels get the rest."""
    temperature: float = Field(1.0, gt=0)
    """Above 1, this softens both models' scores before they are compared."""
    unlabelled: bool = True
    """Also learn from the teacher on the unlabelled split."""
    scores: bool = True
    """Learn its scores where they line up. Its spans are cheaper, as it is then asked once."""
    texts: int = Field(0, ge=0)
    """With fewer unlabelled texts than this, make the rest by swapping the mentions of others."""


class SwaOptions(Late):
    every: int = Field(100, ge=1)
    """Optimiser steps between the snapshots that are averaged. The last step is always one."""


class EmaOptions(Delayed):
    decay: float = Field(0.99, gt=0, lt=1)
    """The decay of the moving average at each step."""


class AwpOptions(Late):
    epsilon: float = Field(0.01, gt=0)
    """The norm of each weight matrix's perturbation, relative to the matrix's norm."""


def _starts_in_time(options: Any, facts: StepFacts) -> str | None:
    if options.start >= 1:
        return (
            f"`start` is {options.start:g}, so it would never start. That is a share of training, "
            "not an epoch or a step: give a number below 1."
        )
    if facts.patience and facts.epochs and options.start * facts.epochs >= facts.patience + 1:
        return (
            f"`patience` can end training after epoch {facts.patience + 1} of {facts.epochs}, "
            f"before its `start` of {options.start:g}. Lower `start`, or remove `patience`."
        )
    return None


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        StrategySpec(
            name="fgm",
            version=1,
            summary="Adversarial training: one more pass, with embeddings moved up the gradient",
            options=FgmOptions,
            factory=f"{__name__}.fgm:Fgm",
            check=_starts_in_time,
        ),
        StrategySpec(
            name="swa",
            version=1,
            summary="Evaluates and keeps the mean of the weights over the last part of training",
            options=SwaOptions,
            factory=f"{__name__}.averaging:Swa",
            role=AVERAGING,
            check=_starts_in_time,
        ),
        StrategySpec(
            name="ema",
            version=1,
            summary="Evaluates and keeps an exponential moving average of the weights",
            options=EmaOptions,
            factory=f"{__name__}.averaging:Ema",
            role=AVERAGING,
            check=_starts_in_time,
        ),
        StrategySpec(
            name="pgd",
            version=1,
            summary="Adversarial training with several projected steps on the embeddings",
            options=PgdOptions,
            factory=f"{__name__}.pgd:Pgd",
            check=_starts_in_time,
        ),
        StrategySpec(
            name="awp",
            version=1,
            summary="Adversarial training: one more pass, with the weights moved up the gradient",
            options=AwpOptions,
            factory=f"{__name__}.awp:Awp",
            check=_starts_in_time,
        ),
        StrategySpec(
            name="rdrop",
            version=1,
            summary="Two passes with different dropout, which are pushed to agree",
            options=RdropOptions,
            factory=f"{__name__}.rdrop:Rdrop",
            needs_labels=True,
        ),
        StrategySpec(
            name="spatial_dropout",
            version=1,
            summary="Drops whole channels of a text's embeddings",
            options=RateOptions,
            factory=f"{__name__}.dropouts:SpatialDropout",
        ),
        StrategySpec(
            name="embedding_dropout",
            version=1,
            summary="Drops whole rows of the vocabulary, for a step at a time",
            options=RateOptions,
            factory=f"{__name__}.dropouts:EmbeddingDropout",
        ),
        StrategySpec(
            name="entity_replacement",
            version=1,
            summary="In a share of the texts, swaps an entity for another mention of its label",
            options=RateOptions,
            factory=f"{__name__}.entity_replacement:EntityReplacement",
            needs_labels=True,
        ),
        StrategySpec(
            name="retyping",
            version=1,
            summary="In a share of the texts, changes letter case and punctuation, as people do",
            options=RetypingOptions,
            factory=f"{__name__}.retyping:Retyping",
        ),
        StrategySpec(
            name="layerwise_lr",
            version=1,
            summary="Lower learning rates for the encoder's lower layers",
            options=LayerwiseOptions,
            factory=f"{__name__}.layerwise_lr:LayerwiseRates",
        ),
        StrategySpec(
            name="qat",
            version=1,
            summary="Trains with the rounding of the int8 export",
            factory=f"{__name__}.qat:QuantisationAware",
        ),
        StrategySpec(
            name="distill",
            version=1,
            summary="Learns from another step's scores or spans, on labelled and unlabelled text",
            options=DistillOptions,
            factory=f"{__name__}.distill:Distill",
            uses_unlabelled=lambda options: options.unlabelled,
            needs_labels=True,
        ),
    ]
