"""Data-dependent defaults for training settings, and a diagnosis of underfitting."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

from runexp.api.components import Component, validate
from runexp.api.registry import installed
from runexp.data.corpus import Corpus
from runexp.errors import count
from runexp.records import Example, is_single_label
from runexp.training.settings import ExtractionSettings, TrainingSettings

# Maps a maximum number of windows to a batch size. Small batches give a small corpus more steps.
BATCH_SIZES = {1000: 8, 4000: 16}
MAX_EPOCHS = 30
TAUGHT_EPOCHS, TAUGHT_STEPS = 2, 30
# Rough averages: positions per full window, and characters per word with its space.
WINDOW_POSITIONS, WORD_CHARACTERS = 400, 5
# A dev F1 up to this counts as having learnt nothing.
NOTHING_LEARNT = 0.05
# Dev F1 is still rising fast if its last gain exceeds both FAST_GAIN and FAST_SLOPE per whole run.
FAST_GAIN, FAST_SLOPE = 0.03, 0.15


class Choice(NamedTuple):
    """A chosen default. `reason` is shown to the user after the word "because"."""

    key: str
    value: Any
    reason: str


class Size(NamedTuple):
    """How much text a split has."""

    records: int
    characters: int


def choose_for_any(settings: TrainingSettings, corpus: Corpus) -> Iterator[Choice]:
    if settings.positions is None and corpus.needs_characters:
        yield Choice("positions", "characters", corpus.needs_characters)
    given, encoder, hints = settings.model_fields_set, settings.encoder, settings.encoder.hints
    if hints.options:
        hinted = Component(encoder.plugin, encoder.options.model_copy(update=hints.options))
        yield Choice(
            "encoder", hinted, f"{hints.encoder} does better with {', '.join(hints.options)}"
        )
    # The hinted rates are a pair: if the user set `learning_rate`, the head keeps its default.
    if "learning_rate" not in given:
        for key in sorted({"learning_rate", "head_learning_rate"} - given, reverse=True):
            yield Choice(key, getattr(hints, key), f"that suits {hints.encoder}")


def choose_for_run(
    settings: ExtractionSettings, corpus: Corpus, train: Size, dev: Size, is_taught: bool = False
) -> Iterator[Choice]:
    if settings.head is None:
        yield from _choose_head(settings, corpus)
    if settings.steps is not None:
        return
    given, windows = settings.model_fields_set, count_windows(corpus, train)
    batch_size, epochs = settings.batch_size, settings.epochs
    if "batch_size" not in given:
        batch_size = batch_size_for(windows)
        yield Choice("batch_size", batch_size, f"train has {count(train.records, 'record')}")
    if "epochs" not in given and is_taught:
        epochs = max(TAUGHT_EPOCHS, ceil(TAUGHT_STEPS * batch_size / windows))
        yield Choice("epochs", epochs, "more would learn its teachers' mistakes by heart")
    elif "epochs" not in given:
        hints, steps = settings.encoder.hints, ceil(windows / batch_size)
        epochs = max(hints.epochs, min(ceil(hints.steps / steps), MAX_EPOCHS))
        wants = f"{hints.encoder} wants {hints.epochs} epochs and {hints.steps} steps or more"
        yield Choice("epochs", epochs, f"one has about {count(steps, 'step')}, and {wants}")
    if dev.characters > train.characters and not (settings.evaluate_every or settings.patience):
        ratio = dev.characters / max(1, train.characters)
        reason = f"dev has {ratio:.1f} times as much text as train"
        yield Choice("evaluate_every", min(epochs, ceil(2 * ratio)), reason)


def count_windows(corpus: Corpus, size: Size) -> int:
    """Estimate the number of windows in an epoch, without loading a tokenizer."""
    characters = WINDOW_POSITIONS * (1 if corpus.has_character_positions else WORD_CHARACTERS)
    return max(size.records, size.characters // characters, 1)


def batch_size_for(windows: int) -> int:
    return next((size for most, size in BATCH_SIZES.items() if windows <= most), 32)


def _choose_head(settings: ExtractionSettings, corpus: Corpus) -> Iterator[Choice]:
    registry, labels = installed(), corpus.label_kind
    if settings.nested is not None and labels in ("flat spans", "nested spans"):
        labels = "nested spans" if settings.nested else "flat spans"
    heads: list[Any] = [plugin for plugin in registry.plugins if plugin.spec.kind == "head"]
    head = min((p for p in heads if labels in p.spec.default_for), key=lambda p: p.spec.name)
    loss = registry.get("loss", head.spec.default_loss)
    reasons = {"head": f"the labels are {labels}", "loss": "that is the head's own"}
    for (key, reason), plugin in zip(reasons.items(), (head, loss), strict=True):
        yield Choice(key, Component(plugin, validate(plugin.spec.options, {}, registry)), reason)


def diagnose_underfitting(
    history: Sequence[Mapping[str, Any]], dev: Sequence[Example]
) -> str | None:
    """Advice for the user if the dev F1 curve shows underfitting, or else None."""
    curve = [(epoch["step"], epoch["dev_f1"]) for epoch in history if "dev_f1" in epoch]
    labels = Counter(span.label for example in dev for span in example.spans or ())
    if not curve or not labels:
        return None
    (steps, last), best = curve[-1], max(f1 for _, f1 in curve)
    majority_f1 = max(labels.values()) / len(dev) if is_single_label(dev) and len(labels) > 1 else 0
    if best <= max(majority_f1 + 1e-9, NOTHING_LEARNT):
        return (
            f"it learnt nothing: dev F1 is {100 * best:.1f} after {count(steps, 'step')}, "
            "before any calibration. Raise "
            "`epochs` or `steps`, lower `batch_size`, or try another `learning_rate`. Left out, "
            "they are chosen from the data and the encoder."
        )
    if curve[:-1]:
        gain, share = last - max(f1 for _, f1 in curve[:-1]), 1 - curve[-2][0] / steps
        if gain > max(FAST_GAIN, FAST_SLOPE * share):
            return (
                f"it was still improving fast: dev F1 rose by {100 * gain:.1f} points in the last "
                f"{share:.0%} of training. Raise `epochs` or `steps`, or `learning_rate`."
            )
    return None
