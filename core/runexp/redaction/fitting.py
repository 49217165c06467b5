"""A model's threshold for redaction, and its exposure, from its step's held-out records."""

import math
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel, ValidationError

from runexp import __version__
from runexp.atomic import write_json
from runexp.digests import digest, digest_path
from runexp.evaluation.results import RECORD, Damaged, Result, read_json, read_result
from runexp.logs import log
from runexp.models.base import Predictor
from runexp.paths import cache_folder
from runexp.prediction.model import Model, load
from runexp.records import Example
from runexp.redaction.exposure import (
    DEFAULT,
    Exposure,
    Labelled,
    fit_threshold,
    measure,
    with_masks,
)
from runexp.redaction.masks import LOWEST
from runexp.text.merging import NEAR_MISS, near_miss_floor

# The file in which an export carries its fitted threshold and exposure.
FITTED = "redaction.json"
# About how much held-out text is predicted to fit the threshold, and to measure it.
FITTING_CHARACTERS = 200_000
MEASURING_CHARACTERS = 800_000


class Fit(BaseModel):
    """A threshold, and its exposure on records that did not fit it, if there are any."""

    threshold: float
    exposure: Exposure | None = None
    # Those records, in words, or else the reason why there are none.
    basis: str

    def describe(self) -> str:
        if self.exposure is None:
            return f"It cannot know how much is left exposed: {self.basis}."
        return f"On {self.basis}, it would have left {self.exposure.describe()}."


def unknown(threshold: float | None, reason: str) -> Fit:
    return Fit(threshold=DEFAULT if threshold is None else threshold, basis=reason)


def predict_widely(predictor: Predictor, examples: Iterable[Example]) -> Iterator[Example]:
    """Predict, and keep near-misses down to the lowest threshold of redaction."""
    context, stream = copy_context(), predictor.stream(examples)
    context.run(near_miss_floor.set, LOWEST)
    while predicted := context.run(next, stream, None):
        yield predicted


def find_fit(model: Model, threshold: float | None) -> Fit:
    """The fit that an export carries, or that of the model's step, which is then cached."""
    if model.path is None or model.overrides.keys() - {"threshold"}:
        return unknown(threshold, "the model was not measured with this schema or max_length")
    if (step := step_of(model.path)) is None:
        if not (model.path / FITTED).is_file():
            return unknown(threshold, "the model comes with no held-out results")
        if threshold in (None, (fit := _read_fit(model.path / FITTED)).threshold):
            return fit
        return unknown(threshold, f"it was measured only at a threshold of {fit.threshold:g}")
    key = digest([__version__, digest_path(step / RECORD), threshold])
    if (cached := cache_folder() / "redaction" / f"{key}.json").is_file():
        return _read_fit(cached)
    log.info("Trying redaction on the model's held-out texts. This is done once.")
    if (fit := fit_on_step(model, step, threshold)).exposure:
        try:
            write_json(cached, fit.model_dump())
        except OSError as error:
            log.info("%s cannot be written (%s), so it is not kept.", cached, error.strerror)
    return fit


def step_of(folder: Path) -> Path | None:
    return folder.parent if folder.name == "model" and (folder.parent / RECORD).is_file() else None


def fit_on_step(model: Model, step: Path, threshold: float | None = None) -> Fit:
    """Fit on the step's dev split, unless `threshold` is given, and measure on its test split.

    Without a test split, half of dev fits and the other half measures.
    """
    # Stored predictions lack the faintest near-misses. But a server would be paid again for them.
    is_stored = model.predictor.is_remote or (threshold or 0) >= NEAR_MISS
    try:
        result = read_result(step)
        test = _held_out(result, "test", None if is_stored else model, MEASURING_CHARACTERS)
        basis = f"the model's {'synthetic ' * result.run.corpus.synthetic}"
        basis += "test split" if test else "dev split"
        dev = []
        if threshold is None or not test:
            # A model that was trained on dev too is stood in for by the run that held dev out.
            if (source := result.run.settings.get("refit")) and not is_stored:
                folder = read_result(step.parent / source).folder
                model = load(folder, plugins=[file.path for file in model.plugin_files])
            size = FITTING_CHARACTERS if test else MEASURING_CHARACTERS
            dev = _held_out(result, "dev", None if is_stored else model, size)
    except Damaged as error:
        return unknown(threshold, str(error).rstrip("."))
    if threshold is None and not test:
        dev, test, basis = dev[1::2], dev[::2], f"half of {basis}"
    threshold = fit_threshold(dev) if threshold is None else threshold
    if not (exposure := measure(test or dev, threshold)).entities:
        return unknown(threshold, "the model's results have no labelled held-out texts")
    return Fit(threshold=threshold, exposure=exposure, basis=basis)


def _held_out(result: Result, split: str, model: Model | None, size: int) -> list[Labelled]:
    """Documents from all over the split that were not trained on. `model` predicts them anew."""
    if split not in result.scores:
        return []
    seen = result.scores[split].seen_ids
    pairs = [pair for pair in zip(*result.records(split), strict=True) if pair[0].id not in seen]
    if model:
        groups = [list(group) for _, group in groupby(pairs, lambda p: p[0].document or object())]
        stride = math.ceil(sum(len(pair[0].text) for pair in pairs) / size) or 1
        gold = [pair[0] for group in groups[::stride] for pair in group]
        pairs = list(zip(gold, predict_widely(model.predictor, gold), strict=True))
    return list(with_masks(pairs))


def _read_fit(file: Path) -> Fit:
    try:
        return Fit.model_validate(read_json(file))
    except (ValidationError, Damaged) as error:
        raise Damaged(f"{file} is damaged. Delete it.") from error
