"""The supervised task: training a model to predict gold spans."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from torch import nn

from runexp.api.nn import Batch, Loss, Outcome, Tap, upload
from runexp.api.registry import Registry
from runexp.data.corpus import raw_text
from runexp.errors import InputError, count
from runexp.evaluation.scoring import score
from runexp.logs import log
from runexp.models.calibration import calibrate
from runexp.models.network import Network
from runexp.models.neural import SingleModel
from runexp.records import Example, Splits, is_nested, labels_of
from runexp.text.decoders import Decoder
from runexp.text.normalising import identity
from runexp.text.schemas import schema_of
from runexp.text.statistics import TextStatistics
from runexp.text.targets import REMEDIES, label_windows
from runexp.text.windows import Pieces, Window, prompt_pieces
from runexp.training.gaps import marked_scores
from runexp.training.settings import ExtractionSettings
from runexp.training.starting import describe, inherit_head, start_encoder
from runexp.training.task import Evaluation, Task, Trained
from runexp.training.world import World

# Prompts are repeated in the text that builds a new vocabulary, so that they pass `min_count`.
PROMPT_REPEATS = 100
SHORTEST_WINDOW = 64


def _describe(
    settings: ExtractionSettings, train: Sequence[Example], init: Path | None, registry: Registry
) -> SingleModel:
    nested = is_nested(train) if settings.nested is None else settings.nested
    given = {"head": settings.head_for(train), "nested": nested, "fold_case": settings.fold_case}
    description = describe(settings, train, init, registry).model_copy(
        update=given | {"labels": labels_of(train)}
    )
    decoder = description.decoder()
    asks = schema_of(train) if decoder.gives_relations else {}
    resolved = {"task": decoder.task, "nested": decoder.nested, "asks": asks}
    return description.model_copy(update=resolved)


def _prompts(decoder: Decoder) -> list[Pieces]:
    """Each label's prompt, in its entity form and its relation form."""
    pairs = zip(decoder.label_prompts(), decoder.label_prompts(subject=""), strict=True)
    return [prompt_pieces(prompt) for pair in pairs for prompt in pair]


class Extraction(Task):
    """Trains an encoder and a head on labelled windows, and scores them by F1."""

    model: Network

    def __init__(
        self, settings: ExtractionSettings, splits: Splits, init: Path | None, registry: Registry
    ) -> None:
        self.examples = [*splits["train"], *splits.get("pseudo", ())]
        self._splits = {n: s for n, s in splits.items() if n != "pseudo"} | {"train": self.examples}
        # Cross-validation folds take their labels and nesting from the whole train split.
        whole_train = [*splits["train"], *splits.get("oof", ())]
        self.description = _describe(settings, whole_train, init, registry)
        self._decoder, self._seed = self.description.decoder(), settings.seed
        raw = any(choice.spec.uses_unlabelled(choice.options) for choice in settings.strategies)
        texts = [*self.examples, *(raw_text(splits) if raw else ())]
        prompts = _prompts(self._decoder) * PROMPT_REPEATS
        self.encoder = start_encoder(self.description, texts, init, registry, prompts)
        if settings.max_length is None:
            window = self._fit_length([*texts, *splits.get("oof", ()), *splits.get("dev", ())])
            self.description = self.description.model_copy(update={"max_length": window})
        self._calibrates = settings.calibrate is not False and "dev" in splits
        self._unseen = self._unseen_rows(splits["train"], splits.get("dev", ()))
        self.model = Network(self.description, self.encoder, TextStatistics.fit(self.examples))
        if init is not None:
            inherit_head(self.model, init, registry)
        assert settings.loss is not None
        self._loss: Loss = settings.loss.factory(settings.loss.options)
        self._windower = self.model.predictor().windower
        for clash in self._windower.check_prompts(self._decoder.label_prompts()):
            raise InputError(f"{clash}. Reword one, in words that its vocabulary has.")
        self._windows: dict[Example, Sequence[Window]] = {}
        self._unreachable = {
            name: self._align(name) for name in ("train", "oof", "dev", "test") if name in splits
        }

    def _unseen_rows(self, train: Sequence[Example], dev: Sequence[Example]) -> Sequence[int]:
        """The dev records that are not in train too, or all if those have no span."""
        rules = self.description.normalise
        seen = {identity(example.text, rules) for example in train} if dev else set()
        rows = [at for at, example in enumerate(dev) if identity(example.text, rules) not in seen]
        return rows if any(dev[at].spans for at in rows) else range(len(dev))

    def _held_out(self, predicted: Sequence[Example]) -> tuple[list[Example], list[Example]]:
        """The gold and the predictions of the dev records that may decide anything."""
        dev = self._splits["dev"]
        return [dev[at] for at in self._unseen], [predicted[at] for at in self._unseen]

    def _fit_length(self, examples: Sequence[Example]) -> int:
        """Just enough for the longest example. Longer windows would be slow, and never trained."""
        tokenizer, split = self.encoder.tokenizer, self.description.rule.split
        cost = cache(tokenizer.cost)
        longest = max(sum(map(cost, split(example.text)[0])) for example in examples)
        window = max(SHORTEST_WINDOW, longest + longest // 4)
        # A prompt may quote a mention as long as the text.
        return min(tokenizer.limit, 2 * window if self._decoder.reads_prompts else window)

    def _align(self, split: str) -> dict[str, int]:
        """Report the gold spans that this model cannot predict, and cache the training windows."""
        lost: Counter[str] = Counter()
        blank = classless = 0
        for example in self._splits[split]:
            windows, causes = label_windows(self._windower, example, self._decoder)
            lost += causes
            if not windows and not self._windower.cut(example):
                blank += 1
            elif not windows and self._decoder.task == "classes":
                classless += 1
            if split == "train" and not self._decoder.reads_prompts:
                self._windows[example] = windows
        effect = "not learnt" if split == "train" else "scored as misses"
        for cause, number in lost.items():
            remedy = f". {REMEDIES[cause]}" if cause in REMEDIES else ""
            log.warning("%s: gold spans that %s are %s: %d%s", split, cause, effect, number, remedy)
        if blank and split == "train":
            log.info("train: there is nothing to learn from %s", count(blank, "blank text"))
        if classless and split == "train":
            log.warning("train: texts with no class are not learnt from: %d", classless)
        return dict(lost)

    def windows(self, example: Example, epoch: int = 0) -> Sequence[Window]:
        if cached := self._windows.get(example):
            return cached
        draw = f"{self._seed} {epoch} {example.id}"
        windows = label_windows(self._windower, example, self._decoder, draw)[0]
        # What a strategy adds to the first epoch, as `distill` does, may come again in each.
        if epoch == 0 and not self._decoder.reads_prompts:
            self._windows[example] = windows
        return windows

    def size(self, window: Window) -> int:
        return self._decoder.window_weight(window)

    def forward(self, batch: Batch, tap: Tap) -> Outcome:
        scores, head = self.model(batch.inputs, batch.mask, tap), self.model.head
        gold = head.targets([window.targets or () for window in batch.windows], scores)
        marked = marked_scores(scores, gold, batch.windows, head, len(self._decoder.labels))
        losses = self._loss(marked, gold, batch)
        labelled = upload([window.targets is not None for window in batch.windows], losses.device)
        return Outcome(losses * labelled, scores)

    def new_parameters(self) -> Iterable[nn.Parameter]:
        return [*self.model.head.parameters(), *self.encoder.new_parameters()]

    def _predict(self, split: str, world: World) -> list[Example]:
        predictor = self.model.predictor()
        stream = predictor.stream(world.share(self._splits[split]))
        predicted = list(takewhile(lambda _: not world.asked_to_stop(), stream))
        world.stop_if_asked()
        self.texts_per_second = predictor.texts_per_second
        return world.collect(predicted)

    def evaluate(self, world: World) -> Evaluation:
        if "dev" not in self._splits:
            return Evaluation({})
        predicted = self._predict("dev", world)
        f1 = score(*self._held_out(predicted)).f1
        return Evaluation({"dev_f1": f1}, f1, {"dev": predicted})

    def _calibrated(self, dev: Sequence[Example]) -> Sequence[Example]:
        """Fit the calibration on these dev predictions, and return them calibrated."""
        nested, single_label = self.description.nested, self.description.single_label
        calibration = calibrate(*self._held_out(dev), nested, single_label)
        self.description = self.description.model_copy(update={"calibration": calibration})
        self.model.description = self.description
        return [calibration.apply(example, nested) for example in dev] if calibration else dev

    def finish(self, world: World, output: Path, known: Evaluation | None = None) -> Trained:
        cached = dict(known.predictions if known else {})
        if self._calibrates:
            cached["dev"] = self._calibrated(cached.get("dev") or self._predict("dev", world))
        if world.leads:
            self.model.save(output / "model")
        held_out = (split for split in self._splits if split != "train")
        predictions = {name: cached.get(name) or self._predict(name, world) for name in held_out}
        return Trained(predictions, {"unreachable": self._unreachable})
