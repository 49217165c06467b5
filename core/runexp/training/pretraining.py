"""The pretraining task: a self-supervised objective on unlabelled text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from sys import maxsize

import torch
from torch import nn

from runexp.api.kernels import accelerate
from runexp.api.nn import Batch, Objective, Outcome, Tap
from runexp.api.registry import Registry
from runexp.logs import log
from runexp.models.network import save_encoder
from runexp.models.splitting import Splitter
from runexp.records import Example
from runexp.text.windows import Window, Windower
from runexp.training.settings import PretrainingSettings
from runexp.training.starting import describe, start_encoder
from runexp.training.task import Evaluation, Task, Trained
from runexp.training.world import World

# Without a dev split, one text in this many is held out.
HOLD_OUT_EVERY = 20
MAX_HELD_OUT = 1000


class Pretraining(Task):
    """Trains an encoder on an objective, and measures that on held-out text."""

    model: Objective

    def __init__(
        self,
        settings: PretrainingSettings,
        splits: Mapping[str, Sequence[Example]],
        init: Path | None,
        registry: Registry,
    ) -> None:
        texts = [*splits.get("train", ()), *splits.get("unlabelled", ())]
        held_out = splits.get("dev")
        if held_out is None:
            indices = set(range(HOLD_OUT_EVERY - 1, len(texts), HOLD_OUT_EVERY)[:MAX_HELD_OUT])
            held_out = [texts[index] for index in sorted(indices)]
            texts = [text for index, text in enumerate(texts) if index not in indices]
            log.info("there is no dev split, so %d texts are held out to measure on", len(indices))
        self.examples = texts
        self._settings = settings
        self._splitter = Splitter(min(settings.batch_size, settings.micro_batch_size or maxsize))
        self.description = describe(settings, texts, init, registry)
        self.encoder = start_encoder(self.description, texts, init, registry)
        self._windower = Windower(
            self.description.rule, self.encoder.tokenizer, settings.max_length
        )
        self._held_out = [w for text in held_out[:MAX_HELD_OUT] for w in self.windows(text)]
        pieces = [self.description.rule.split(example.text)[0] for example in texts]
        self.model = settings.objective.factory(settings.objective.options, self.encoder, pieces)
        accelerate(self.model)

    def windows(self, example: Example, epoch: int = 0) -> Sequence[Window]:
        return self._windower.cut(example)

    def forward(self, batch: Batch, tap: Tap) -> Outcome:
        return self.model(batch, tap)

    def new_parameters(self) -> Iterable[nn.Parameter]:
        return self.model.new_parameters()

    def evaluate(self, world: World) -> Evaluation:
        indices, seed = world.share(range(len(self._held_out))), self._settings.seed
        windows = [self._held_out[index] for index in indices]

        def tally(part: list[int]) -> list[dict[str, float]]:
            """One dict per window: the batch's sums for the first, and empty ones for the rest."""
            keys = [(seed, indices[at]) for at in part]
            batch = Batch.of(
                [windows[at] for at in part], keys, self.encoder.tokenizer, world.device
            )
            with torch.no_grad():
                sums = {name: float(t) for name, t in self.model(batch).tallies.items()}
            return [sums, *({} for _ in part[1:])]

        totals: Counter[str] = Counter()
        for tallies in world.collect(self._splitter.apply(tally, windows)):
            totals.update(tallies)
        # No selection metric: where a generator learns too, a better model can have a higher loss.
        return Evaluation(self.model.summarise(totals) if totals else {})

    def finish(self, world: World, output: Path, known: Evaluation | None = None) -> Trained:
        figures = (known or self.evaluate(world)).figures
        if world.leads:
            save_encoder(self.description, self.encoder, output / "model")
        return Trained({}, {"pretraining": figures})
