"""Converting a model's folder to ONNX, and comparing its predictions with the original's."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from runexp.api.registry import Registry
from runexp.errors import InputError, RunError, count
from runexp.evaluation.scoring import score
from runexp.logs import log
from runexp.models.description import write_description
from runexp.models.folder import copy_model, leaves, read_description
from runexp.models.loading import open_model
from runexp.models.neural import SingleModel
from runexp.paths import size_of
from runexp.records import Example, SpanKey, is_labelled

# In fp32, near-ties may change the spans of one record plus this share of all records.
NEAR_TIES = 0.001


def export_model(
    source: Path,
    target: Path,
    registry: Registry,
    split: str,
    examples: Sequence[Example],
    *,
    int8: bool,
    max_f1_loss: float,
) -> tuple[list[Example], dict[str, Any]]:
    """Fill the new folder `target`. Return its predictions, and how it compares with torch."""
    runtimes = {model.runtime for model in leaves(source, registry)}
    if "onnx" in runtimes:
        raise InputError(f"{source} is already an export. Give the step that it was made from.")
    if "llm" in runtimes:
        raise InputError(
            f"{source} asks a language model's server, and cannot be exported. Export a run that "
            "learnt from it."
        )
    _convert(source, target, registry, int8)
    original, before = _measure(source, registry, examples)
    exported, after = _measure(target, registry, examples)
    pairs = zip(original, exported, strict=True)
    differing = [old.id for old, new in pairs if _keys(old) != _keys(new)]
    comparison = {
        "int8": int8,
        "split": split,
        "records": len(examples),
        "same_records": len(examples) - len(differing),
        "torch": before,
        "onnx": after,
        **({"rules": True} if runtimes == {"rules"} else {}),
    }
    if int8 and not is_labelled(examples):
        _check_agreement(original, exported, split, max_f1_loss)
    elif int8:
        _check_f1_loss(before["f1"], after["f1"], split, max_f1_loss)
    elif len(differing) > 1 + NEAR_TIES * len(examples):
        raise RunError(
            f"the export gives other spans than torch for {count(len(differing), 'record')} of "
            f"{split}, such as the one with id {differing[0]}. Check that the encoder and head "
            "do not branch on a tensor's values in Python."
        )
    return exported, comparison


def _convert(source: Path, target: Path, registry: Registry, int8: bool) -> None:
    description = read_description(source, registry)
    if members := description.member_folders(Path()):
        for member in members:
            _convert(source / member, target / member, registry, int8)
        write_description(target, description)
    elif isinstance(description, SingleModel):
        from runexp.exporting.graph import convert

        convert(description, source, target, int8)
    else:
        copy_model(source, target, registry)


def _measure(
    folder: Path, registry: Registry, examples: Sequence[Example]
) -> tuple[list[Example], dict[str, Any]]:
    model = open_model(folder, registry, "cpu")
    # Warm up, so that loading the weights is not timed.
    model.predict_batch(examples[:1])
    began = perf_counter()
    predictions = list(model.stream(examples))
    seconds = perf_counter() - began
    return predictions, {
        "f1": score(examples, predictions).f1 if is_labelled(examples) else None,
        "megabytes": round(size_of(folder) / 1e6, 3),
        "texts_per_second": round(len(examples) / seconds, 1),
    }


def _check_agreement(
    original: Sequence[Example], exported: Sequence[Example], split: str, limit: float
) -> None:
    """Without gold, take the source model's spans as the gold."""
    agreement = score(original, exported)
    if not (agreement.gold or agreement.predicted):
        log.warning("the model finds no span in %s, so int8's loss of F1 is not known", split)
    elif 100 * (1 - agreement.f1) > limit:
        raise RunError(
            f"int8 has an F1 of {100 * agreement.f1:.2f} against its source model's spans on "
            f"{split}, which has no labels, and `max_f1_loss` is {limit:g}. Check it on labelled "
            'text, fine-tune with the strategy "qat", export without int8, or allow a greater loss.'
        )


def _check_f1_loss(before: float, after: float, split: str, limit: float) -> None:
    if before == 0:
        log.warning("the model finds no gold span of %s, so int8's loss of F1 is not known", split)
    elif 100 * (before - after) > limit:
        raise RunError(
            f"int8 takes F1 on {split} from {100 * before:.2f} to {100 * after:.2f}, and "
            f'`max_f1_loss` is {limit:g}. Fine-tune with the strategy "qat", export without '
            "int8, or allow a greater loss."
        )


def _keys(example: Example) -> list[SpanKey]:
    return [span.key for span in example.spans or ()]
