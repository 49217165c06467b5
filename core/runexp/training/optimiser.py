"""AdamW with parameter groups, linear warm-up and linear decay."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from runexp.api.nn import Strategy
from runexp.training.settings import TrainingSettings
from runexp.training.task import Task


def make_optimiser(
    task: Task, strategies: Sequence[Strategy], settings: TrainingSettings
) -> torch.optim.AdamW:
    new = set(task.new_parameters())
    groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in task.model.named_parameters():
        rate = settings.head_learning_rate if parameter in new else settings.learning_rate
        for strategy in strategies:
            rate = strategy.learning_rate(parameter, rate)
        decays = parameter.dim() > 1 and "bias" not in name.rpartition(".")[2]
        if parameter.requires_grad:
            groups[rate, settings.weight_decay if decays else 0.0].append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "lr": rate, "peak_lr": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ],
        fused=True,
    )


def gradient_norm(gradients: Sequence[Tensor]) -> float:
    if gradients[0].device.type != "cpu":
        return float(nn.utils.get_total_norm(gradients))
    # Dot products are faster on a CPU than torch's norms.
    flat = [gradient.reshape(-1) for gradient in gradients]
    return float(torch.stack([vector @ vector for vector in flat]).sum().sqrt())


def set_rates(optimiser: torch.optim.Optimizer, done: float, warmup: float) -> None:
    """Set the learning rates. `done` is the share of training at the middle of the next step."""
    factor = done / warmup if done < warmup else (1 - done) / (1 - warmup)
    for group in optimiser.param_groups:
        group["lr"] = group["peak_lr"] * factor
