"""Losses: from a head's scores and the gold to a sum for each window."""

from pydantic import Field

from runexp.api import LossSpec, Options, Spec, hookimpl


class CrossEntropyOptions(Options):
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """The share of each cell's target that is spread over all classes."""
    negative_rate: float = Field(1.0, gt=0, le=1)
    """The share of "no entity" cells that each step learns from."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        LossSpec(
            name="cross_entropy",
            summary="Softmax cross-entropy, with label smoothing and sampling of negatives",
            options=CrossEntropyOptions,
            factory=f"{__name__}.cross_entropy:CrossEntropy",
            accepts=("tags", "exclusive_spans"),
        ),
    ]
