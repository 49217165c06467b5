"""runexp's side: the real loop, and the arithmetic that it cannot avoid."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from runexp import Example
from runexp.api.components import validate
from runexp.api.registry import installed
from runexp.steps.run import RunSettings
from runexp.training.assembly import assemble
from runexp.training.loop import Loop, State
from runexp.training.progress import Meter
from runexp.training.world import World

LEARNING_RATE = 3e-4
MATRIX, PRODUCTS = 2048, 12


class Run:
    def __init__(
        self, model: str, layers: int, head: str, train: Sequence[Example], batch: int, world: World
    ) -> None:
        table = {"encoder": {"name": "transformer", "model": model, "layers": layers}, "head": head}
        table |= {"epochs": 1, "batch_size": batch, "learning_rate": LEARNING_RATE}
        table |= {"precision": "fp32"}
        settings = validate(RunSettings, table, installed())
        self.task, _ = assemble(settings, {"train": train}, {}, installed(), world.device)
        self._loop = Loop(self.task, (), settings, world, Meter("", None))

    def train(self, examples: Sequence[Example]) -> None:
        """One epoch in random batches. New ids keep it from reusing windows that it has cut."""
        self.task.examples = [replace(example, id=f"new {example.id}") for example in examples]
        self._loop.state = State()
        self._loop.run()

    def save(self, folder: Path) -> None:
        self.task.model.save(folder)


def encoder_flops(run: Run, examples: Sequence[Example]) -> int:
    """Of the encoder's products for real tokens alone. A backward pass takes two forward ones."""
    encoder: Any = run.task.encoder
    config = encoder.backbone.model.config
    size, total = config.hidden_size, 0
    for window in (window for example in examples for window in run.task.windows(example)):
        tokens = int(encoder.tokenizer.encode([window.pieces])["real"].sum())
        total += tokens * size * (4 * size + 2 * config.intermediate_size + 2 * tokens)
    return 3 * 2 * total * config.num_hidden_layers


def matrix_rate(device: torch.device) -> dict[str, tuple[float, Callable[[], Any]]]:
    """Large fp32 products through each library that torch has. The faster is the machine's rate."""
    left, right, out = (torch.randn(MATRIX, MATRIX, device=device) for _ in range(3))
    products = {"blas": lambda: torch.mm(left, right, out=out)}
    if device.type == "cpu" and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pointwise = torch.ops.mkldnn._linear_pointwise
        products["onednn"] = lambda: pointwise(left, right, None, "none", [], "")

    def repeat(product: Callable[[], Any]) -> Callable[[], None]:
        def work() -> None:
            for _ in range(PRODUCTS):
                result = product()
            # On a GPU, this waits for the work.
            result[0, 0].item()

        product()
        return work

    return {name: (PRODUCTS * 2 * MATRIX**3 / 1e9, repeat(f)) for name, f in products.items()}
