"""Losses: from a head's scores and the gold to a summed loss for each window."""

from pydantic import Field

from runexp.api import LossSpec, Options, Spec, hookimpl


class CrossEntropyOptions(Options):
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """The share of each cell's target that is spread over all classes."""
    negative_rate: float = Field(1.0, gt=0, le=1)
    """The share of "no entity" cells that each step learns from."""


class FocalOptions(Options):
    gamma: float = Field(2.0, ge=0)
    """How strongly easy cells are down-weighted. At 0 this is cross-entropy."""


class DiceOptions(Options):
    smoothing: float = Field(1.0, gt=0)
    """Added to numerator and denominator, which keeps the loss defined without entities."""


class BoundarySmoothingOptions(Options):
    epsilon: float = Field(0.1, gt=0, lt=1)
    """The share of an entity's probability that goes to the spans around it."""
    distance: int = Field(1, ge=1, le=8)
    """The maximum distance to those spans, as the sum of the shifts of both ends."""


class BceOptions(Options):
    positive_weight: float = Field(1.0, gt=0)
    """The weight of positive cells, relative to negative ones."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        LossSpec(
            name="cross_entropy",
            version=1,
            summary="Cross-entropy, with label smoothing and sampling of negatives",
            options=CrossEntropyOptions,
            factory=f"{__name__}.cross_entropy:CrossEntropy",
            accepts=("tags", "exclusive_spans", "classes"),
        ),
        LossSpec(
            name="focal",
            version=1,
            summary="Cross-entropy that plays down the easy cells",
            options=FocalOptions,
            factory=f"{__name__}.focal:Focal",
            accepts=("tags", "exclusive_spans", "multilabel_spans", "pointers", "classes"),
        ),
        LossSpec(
            name="dice",
            version=1,
            summary="One minus a soft F1 of each text",
            options=DiceOptions,
            factory=f"{__name__}.dice:Dice",
            accepts=("tags", "exclusive_spans", "multilabel_spans", "pointers"),
        ),
        LossSpec(
            name="boundary_smoothing",
            version=1,
            summary="Cross-entropy that shares an entity's probability with the spans around it",
            options=BoundarySmoothingOptions,
            factory=f"{__name__}.boundary_smoothing:BoundarySmoothing",
            accepts=("exclusive_spans",),
        ),
        LossSpec(
            name="multilabel_cross_entropy",
            version=1,
            summary="Ranks gold cells above zero and the others below, however few are gold",
            factory=f"{__name__}.multilabel_cross_entropy:MultilabelCrossEntropy",
            accepts=("multilabel_spans", "pointers"),
        ),
        LossSpec(
            name="bce",
            version=1,
            summary="Binary cross-entropy for each cell and label",
            options=BceOptions,
            factory=f"{__name__}.bce:Bce",
            accepts=("multilabel_spans", "pointers", "classes"),
        ),
        LossSpec(
            name="crf_nll",
            version=1,
            summary="The negative log likelihood of the gold tags in a linear chain",
            factory=f"{__name__}.crf_nll:CrfNll",
            accepts=("chain",),
        ),
    ]
