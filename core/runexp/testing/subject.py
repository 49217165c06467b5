"""The plugins under test, in a small run of the real training loop."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from runexp.api.components import validate
from runexp.api.registry import Registry
from runexp.errors import InputError
from runexp.records import Example, Span
from runexp.steps.pretrain import Pretrain
from runexp.steps.run import Run
from runexp.training.assembly import assemble
from runexp.training.loop import Loop
from runexp.training.progress import Meter
from runexp.training.task import Task
from runexp.training.world import join

# A plugin's name, or a table of `name` and its options, as in a manifest.
Choice = str | Mapping[str, Any]

_ANNOTATED = (
    "[Ada Quill|PER] went to [Elmford|LOC] .",
    "[Bo|PER] left",
    "[Port Elm|LOC] is not in [North Rill|LOC] , wrote [Dee|PER]",
    "[Eli Marsh|PER] likes [Cyrus Vane|PER]",
    "[Oakby|LOC]",
    "is not in",
)


def _parse_annotated(index: int, annotated: str) -> Example:
    text, spans = "", []
    for plain, mention, label in re.findall(r"([^\[]*)(?:\[(.+?)\|(.+?)\])?", annotated):
        text += plain + mention
        spans += [Span(len(text) - len(mention), len(text), label)] if label else []
    return Example(str(index), text, tuple(spans))


EXAMPLES = tuple(_parse_annotated(index, annotated) for index, annotated in enumerate(_ANNOTATED))
# The same texts with whole-text classes, for classification heads.
CLASS_EXAMPLES = tuple(
    replace(e, spans=(Span(0, len(e.text), e.spans[0].label if e.spans else "none"),))
    for e in EXAMPLES
)


@dataclass(frozen=True)
class Trial:
    """A subject's untrained task and loop, for a check to use."""

    task: Task
    loop: Loop
    registry: Registry
    # The last has no entities.
    examples: Sequence[Example]

    def train(self, steps: int, examples: Sequence[Example] | None = None) -> list[float]:
        """Take steps on all the examples at once, and return the losses."""
        self.task.model.train()
        losses = []
        for _ in range(steps):
            given = [w for example in examples or () for w in self.task.windows(example)]
            windows = given or self.loop.batches(self.loop.state.step)[0]
            losses.append(self.loop.step(windows, 1))
        self.task.model.eval()
        return losses


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Name the plugin to test. The other parts default to small ones that need no download."""

    encoder: Choice | None = None
    head: Choice | None = None
    loss: Choice | None = None
    strategy: Choice | None = None
    objective: Choice | None = None
    # Local .py files, for plugins that are not installed.
    plugins: Sequence[str | Path] = ()
    # The step limit of the overfitting check, and any other settings of the run.
    steps: int = 300
    settings: Mapping[str, Any] = field(default_factory=dict)
    # For each step that the plugin's options name, a subject to train in that step's place.
    upstream: Mapping[str, "Subject"] = field(default_factory=dict)

    def _table(self, registry: Registry) -> dict[str, Any]:
        table = {"steps": self.steps, "warmup": 0.0, "learning_rate": 3e-3}
        table |= {"head_learning_rate": 1e-2}
        parts: dict[str, Any] = {"strategies": [self.strategy] if self.strategy else []}
        if self.objective:
            encoder = {"name": "transformer", "size": 64, "layers": 1}
            parts |= {"objective": self.objective, "encoder": self.encoder or encoder}
        else:
            encoder = {"name": "bilstm", "size": 32, "embedding_size": 32, "min_count": 1}
            head = self.head or self._head_for_loss(registry)
            parts |= {"head": head, "loss": self.loss, "encoder": self.encoder or encoder}
        return table | parts | dict(self.settings)

    def _head_for_loss(self, registry: Registry) -> str:
        if self.loss is None:
            return "softmax"
        name = self.loss if isinstance(self.loss, str) else self.loss["name"]
        specs: list[Any] = [registry.get("loss", name).spec]
        specs += [plugin.spec for plugin in registry.plugins if plugin.spec.kind == "head"]
        for head in specs[1:]:
            if head.scores == specs[0].accepts[0]:
                return head.name
        raise InputError(f'no head gives the scores that "{name}" accepts. Name one as `head`.')

    @contextmanager
    def trial(self, device: torch.device | None = None, **changes: Any) -> Iterator[Trial]:
        registry = Registry(map(Path, self.plugins))
        kind, table = Pretrain if self.objective else Run, self._table(registry) | changes
        settings = validate(kind.Settings, table, registry)
        for place, cause in kind.conflicts(table, settings):
            raise InputError(f"{place[0]} {cause}")
        classes = not self.objective and settings.head.spec.scores == "classes"
        splits = dict.fromkeys(("train", "dev"), CLASS_EXAMPLES if classes else EXAMPLES)
        with tempfile.TemporaryDirectory() as folder:
            models = {name: s._train(Path(folder) / name) for name, s in self.upstream.items()}
            with join(Path(folder) / ".ranks") as world:
                world = replace(world, device=device or world.device)
                task, strategies = assemble(settings, splits, models, registry, world.device)
                loop = Loop(task, strategies, settings, world, Meter("", None))
                yield Trial(task, loop, registry, splits["train"])

    def _train(self, folder: Path) -> Path:
        with self.trial() as trial:
            trial.train(self.steps)
            trial.task.finish(trial.loop.world, folder)
        return folder / "model"
