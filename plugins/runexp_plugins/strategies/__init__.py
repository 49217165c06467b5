"""Strategies: changes to how any model trains."""

from typing import Any

from pydantic import Field

from runexp.api import Options, Spec, StepFacts, StrategySpec, hookimpl

AVERAGING = "weight averaging"


class FgmOptions(Options):
    epsilon: float = Field(0.8, gt=0)
    """The L2 norm of each example's perturbation."""


class Delayed(Options):
    start: float = Field(0.5, ge=0)
    """The share of training, from 0 to 1, that passes before it begins."""


class SwaOptions(Delayed):
    every: int = Field(100, ge=1)
    """Optimiser steps between the weights that are averaged. The last step's always count."""


def _starts_in_time(options: Any, facts: StepFacts) -> str | None:
    if options.start < 1:
        return None
    return (
        f"`start` is {options.start:g}, so it would never start. That is a share of training, "
        "not an epoch or a step: give a number below 1."
    )


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        StrategySpec(
            name="fgm",
            summary="Adversarial training: one more pass, with embeddings moved up the gradient",
            options=FgmOptions,
            factory=f"{__name__}.fgm:Fgm",
        ),
        StrategySpec(
            name="swa",
            summary="Evaluates and keeps the mean of the weights over the last part of training",
            options=SwaOptions,
            factory=f"{__name__}.averaging:Swa",
            role=AVERAGING,
            check=_starts_in_time,
        ),
    ]
