"""The checks on a vote's weights, which need no predictions and so can run on a manifest."""

import math
from collections.abc import Sequence

from runexp.errors import InputError, count


def check_weights(weights: Sequence[float], names: Sequence[str]) -> None:
    """Raise an InputError whose message reads on from the name of the key or flag."""
    if len(weights) != len(names):
        raise InputError(
            f"has {count(len(weights), 'value')} for {count(len(names), 'member')} "
            f"({', '.join(names)}). "
            "Give one weight per member, or leave `weights` out for an equal vote."
        )
    for name, weight in zip(names, weights, strict=True):
        if not math.isfinite(weight):
            raise InputError(f"gives {name} the weight {weight}. Give a finite number.")
        if weight < 0:
            raise InputError(
                f"gives {name} the negative weight {weight:g}. "
                "Give a positive number, or 0 to ignore that member."
            )
    if not any(weights):
        raise InputError(
            "is all zeros, so no span could get any support. "
            "Give at least one member a positive weight."
        )


def shares_of(weights: Sequence[float] | None, names: Sequence[str]) -> list[float]:
    """Each member's share of the total weight. No weights means equal shares."""
    if not names:
        raise InputError("a vote needs at least one member.")
    if weights is None:
        weights = [1.0] * len(names)
    try:
        check_weights(weights, names)
    except InputError as error:
        raise InputError(f"`weights` {error}") from None
    # Scaled first, because the sum of finite weights can still overflow.
    scaled = [weight / max(weights) for weight in weights]
    total = math.fsum(scaled)
    return [weight / total for weight in scaled]
