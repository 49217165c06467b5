"""A local plugin file whose strategy records what the loop does."""

import os
from pathlib import Path

from runexp.api import Options, StrategySpec, hookimpl


class SpyOptions(Options):
    folder: str


def spy(options, training):
    import torch

    from runexp.api.nn import Strategy

    class Spy(Strategy):
        def after_step(self, progress):
            if os.environ.get("RANK", "0") == "0":
                named = dict(training.model.named_parameters())
                seen = {
                    "gradients": {name: p.grad.clone() for name, p in named.items()},
                    "weights": {name: p.detach().clone() for name, p in named.items()},
                }
                torch.save(seen, Path(options.folder) / f"{progress.step:03}.pt")

    return Spy(options, training)


@hookimpl
def runexp_plugins():
    return [StrategySpec(name="spy", summary="Records steps", options=SpyOptions, factory=spy)]
