"""How long a run will take: guessed from the machine's speed, or timed on a few batches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from statistics import median
from time import perf_counter, time
from typing import Any

from runexp.api.components import validate
from runexp.automl.portfolio import FIXED_COST, Option
from runexp.automl.profile import DatasetProfile
from runexp.data.holdout import sample
from runexp.execution.job import Worker
from runexp.models.neural_predictor import BATCH_POSITIONS
from runexp.records import Example
from runexp.steps.run import RunSettings
from runexp.text.alignment import answer_queries
from runexp.text.windows import OVERLAP, Query
from runexp.training.defaults import batch_size_for, count_windows

# The operations that one layer of BERT-base takes for a token, forward and backward.
LAYER_OPERATIONS = 6 * 7.1e6
# The share of a plain matrix product's speed that training reaches.
EFFICIENCY = 0.62
# For an English vocabulary, and for a multilingual one.
CHARACTERS_IN_TOKEN, CHARACTERS_IN_SHARED_TOKEN = 4.2, 3.5
# The cost of a pretraining step, and of predicting, as multiples of a training step's.
PRETRAINING_COST, PREDICTING_COST = 1.5, 0.45
# A pass through a frozen model, as a share of training it, and the cost of what learns above it.
FROZEN_SHARE, ABOVE_FROZEN_COST = 0.33, 0.35
# An LSTM pays for padding. Long texts fill their windows, and then it costs this share.
UNPADDED_SHARE = 0.35
# Batches of long windows are made smaller, down to about this much text, so that there are more.
STEP_CHARACTERS = 8000
# Saving, checking and copying a model, in bytes a second.
STORING_SPEED = 1.5e8
# Loading a model for its trial and for its run, as a multiple of storing it.
LOADING_COST = 2
# The batches of a timing trial. It takes the most if its time allows.
FEWEST_STEPS, MOST_STEPS = 3, 10
TRIAL_RECORDS = 200


def trial_records(train: Sequence[Example]) -> list[Example]:
    """A sample to time a run on. It has every label, so that the head has its real size."""
    with_label = {span.label: example for example in train for span in example.spans or ()}
    return list(
        {e.id: e for e in (*sample(train, TRIAL_RECORDS, 0), *with_label.values())}.values()
    )


@dataclass(frozen=True)
class Estimate:
    """The seconds that a member takes, as a function of its steps."""

    batch_size: int
    steps_in_epoch: float
    step: float
    # Starting, predicting and storing.
    rest: float
    is_guess: bool = False
    # The part of `rest` that passes during training: a frozen encoder's one pass over train.
    encoding: float = 0

    def seconds(self, steps: int) -> float:
        return self.rest + steps * self.step

    def steps_within(self, seconds: float) -> int:
        return int((seconds - self.rest) / self.step)


@dataclass
class Estimator:
    """Estimates for one corpus on one machine."""

    profile: DatasetProfile
    # The seconds that reading the corpus took. Other work outside the model is scaled from it.
    reading: float
    # The machine's speed at matrix products, in operations a second.
    speed: float

    def guess(self, option: Option) -> Estimate:
        profile, corpus = self.profile, self.profile.corpus
        candidate, characters = option.candidate, profile.train.characters
        is_shared = option.download and not candidate.languages
        in_token = CHARACTERS_IN_SHARED_TOKEN if is_shared else CHARACTERS_IN_TOKEN
        tokens = 1 if corpus.has_character_positions else 1 / in_token
        trained, frozen = option.cost, 0.0
        if option.lowest.get("frozen"):
            trained, frozen = ABOVE_FROZEN_COST, FROZEN_SHARE * (option.cost - FIXED_COST)
        if (windows := count_windows(corpus, profile.train)) > profile.train.records:
            tokens *= 1 + OVERLAP / 2
            trained *= UNPADDED_SHARE if frozen or not option.download else 1
        # The seconds that training one layer takes for a character.
        layer = tokens * LAYER_OPERATIONS / (EFFICIENCY * self.speed)
        figures = {
            "windows": windows / characters,
            "training": trained * layer,
            "predicting": (PREDICTING_COST * trained + frozen) * layer,
            "bytes": 1e6 * candidate.megabytes,
            "loading": LOADING_COST * 1e6 * candidate.megabytes / STORING_SPEED,
        }
        filling = ceil(STEP_CHARACTERS * windows / characters)
        batch_size = min(batch_size_for(windows), filling, candidate.max_batch_size)
        estimate = self.estimate(option, candidate.run.get("batch_size", batch_size), figures)
        return replace(estimate, is_guess=True)

    def correct(self, option: Option, guess: Estimate, timed: Estimate) -> None:
        """Correct the guesses for other pretrained models by the error of this one's."""
        if option.download:
            steps = option.candidate.least.in_steps(timed.steps_in_epoch)
            epochs = steps / timed.steps_in_epoch
            self.speed *= guess.seconds(ceil(epochs * guess.steps_in_epoch)) / timed.seconds(steps)

    def estimate(self, option: Option, batch_size: int, figures: dict[str, float]) -> Estimate:
        """`figures` are those of `time_run`."""
        characters, candidate = self.profile.train.characters, option.candidate
        windows, folds = figures["windows"] * characters, candidate.folds or 1
        step = figures["training"] * characters * min(1, batch_size / windows)
        predicted = self.profile.predicted + (characters / folds if candidate.folds else 0)
        encoding = figures["predicting"] * characters if option.lowest.get("frozen") else 0
        rest = figures["predicting"] * predicted + self.overhead(figures["bytes"])
        rest += figures["loading"] + encoding
        single = Estimate(batch_size, max(1, windows / batch_size), step, rest, encoding=encoding)
        if candidate.pretrain:
            step, rest = step * (1 + PRETRAINING_COST), rest + 2 * self.overhead(figures["bytes"])
        if candidate.folds:
            rest += self.overhead(figures["bytes"])
        return replace(single, step=folds * step, rest=folds * rest)

    def overhead(self, size: float) -> float:
        """The seconds to write a job's data, and to store and score a model of `size` bytes."""
        return 0.5 + 2 * self.reading + size / STORING_SPEED


def time_machine(worker: Worker) -> dict[str, Any]:
    """A job: the speed of a product like a transformer's, in the precision that it would get."""
    import torch

    from runexp.training.devices import autocast, choose_dtype

    device = worker.world.device
    on_gpu = device.type != "cpu"
    layer = torch.nn.Linear(768, 3072, device=device)
    rows, times = torch.ones(8192 if on_gpu else 256, 768, device=device), []
    with torch.no_grad(), autocast(device, choose_dtype("auto", device, layer)):
        for _ in range(60):
            began = perf_counter()
            layer(rows)[0, 0].item()
            times.append(perf_counter() - began)
    speed = 2 * len(rows) * layer.weight.numel() / min(times)
    return {"speed": speed, "gpu": on_gpu, "device": worker.world.describe()["device"]}


def time_run(worker: Worker) -> dict[str, Any]:
    """A job: a few steps of a run on a sample of train.

    It gives the windows, and the seconds of training and of predicting, for each character of text,
    and the model's bytes and the seconds of loading it.
    """
    from runexp.models.network import Network
    from runexp.training.assembly import assemble
    from runexp.training.loop import Loop
    from runexp.training.progress import Meter

    world, train = worker.world, worker.splits["train"]
    settings = validate(RunSettings, worker.job.settings, worker.registry)
    began = perf_counter()
    task, strategies = assemble(settings, worker.splits, {}, worker.registry, world.device)
    loading = perf_counter() - began
    loop = Loop(task, strategies, settings, world, Meter("", None))
    began = perf_counter()
    batches, network = loop.batches(0), task.model
    # Augmenting and cutting the texts in each epoch is a large part of a small model's time.
    preparing = perf_counter() - began
    assert isinstance(network, Network)
    sizes = [sum(len(window.pieces) for window in batch) for batch in batches]
    rates: list[float] = []
    network.train()
    until = worker.job.train_until or 0
    while len(rates) < (MOST_STEPS if time() < until else FEWEST_STEPS):
        # The last batch is short. Each other is timed on its second use: the first pays for new
        # memory, for kernels of a new shape, and for a frozen encoder's only pass.
        at = len(rates) % max(1, len(batches) - 1)
        for _ in range(2):
            began = perf_counter()
            loop.step(batches[at], len(batches))
        rates.append((perf_counter() - began) / sizes[at])
        world.stop_if_asked()
    predictor = network.eval().predictor()

    def positions(example: Example, queries: Iterable[Query]) -> int:
        return sum(len(w.pieces) for q in queries for w in predictor.windower.cut(example, q))

    ask, by_length = predictor.decoder.queries, sorted(train, key=lambda e: len(e.text))
    # Time texts of similar length, as prediction batches them. Relations are added by count.
    alike, read = [], 0
    for example in by_length[len(train) // 2 :]:
        if read < BATCH_POSITIONS * 0.7:
            alike.append(example)
            read += positions(example, ask(example.text))
    for _ in range(2):
        began = perf_counter()
        list(predictor.stream(alike))
    predicting = (perf_counter() - began) / max(1, read)
    asked = sum(positions(e, (query for query, _ in answer_queries(e, ask))) for e in train)
    characters = sum(len(example.text) for example in train)
    return {
        "windows": sum(map(len, batches)) / characters,
        "training": (median(rates) * sum(sizes) + preparing) / characters,
        "predicting": predicting * asked / characters,
        "bytes": sum(p.numel() * p.element_size() for p in network.parameters()),
        "loading": loading,
    }
