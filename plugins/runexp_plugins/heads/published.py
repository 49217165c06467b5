"""Describing a Hugging Face token classifier as a runexp model, from its configuration."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import regex

from runexp.api import InputError, checkpoint
from runexp.api.formats import BARE_LABEL
from runexp_plugins.encoders.configs import read_config, refuse_own_code
from runexp_plugins.heads import SoftmaxOptions

_TAG = regex.compile(r"(?i)(?<part>[BIESLUM])(?:[-_](?<label>.+))?|(?<label>.+)-(?<part>[BIES])")
# Names of the outside tag, and of the tags that mark padding, special tokens and later pieces.
_OUTSIDE = regex.compile(r"(?i)[O0]|out(?:side)?|none|null|no[-_ ]?(?:entity|tag|label)")
_FILLER = regex.compile(r"(?i)X|[-_]*(?:pad(?:ding)?|unk|ign(?:ore)?|100)?[-_]*|\[.*\]|<.*>")
_PARTS = {"L": "E", "U": "S", "M": "I"}


def describe(model: str | Path) -> dict[str, Any] | None:
    config = read_config(checkpoint(model, "config"))
    if not any("ForTokenClassification" in name for name in config.get("architectures") or ()):
        return None
    refuse_own_code(model, config)
    names = config.get("id2label") or {"0": "LABEL_0"}
    if all(regex.fullmatch(r"LABEL_\d+", name) for name in names.values()):
        raise InputError(
            f"the model {model} does not name its tags. In a copy of its config.json, make "
            '`id2label` give each number its tag, such as "O" or "B-PER".'
        )
    tags = [_as_bioes(names[number]) for number in sorted(names, key=int)]
    if "O" not in tags and "X" in tags:
        tags[tags.index("X")] = "O"
    return {
        "encoder": {"name": "transformer", "model": model, "own_pieces": True, "tagger": True},
        "head": {"name": "softmax", "tags": tags},
        "labels": labels_in(tags),
        "positions": "words",
    }


def _as_bioes(name: str) -> str:
    """Convert a tag to BIOES. A label without a prefix becomes `I-`, so that neighbours merge."""
    if _OUTSIDE.fullmatch(name):
        return "O"
    if _FILLER.fullmatch(name):
        return "X"
    if tag := _TAG.fullmatch(name):
        part = tag["part"].upper()
        return f"{_PARTS.get(part, part)}-{tag['label'] or BARE_LABEL}"
    return f"I-{name}"


def labels_in(tags: Iterable[str]) -> list[str]:
    return sorted({tag[2:] for tag in tags} - {""})


def continued(options: SoftmaxOptions, folder: Path) -> SoftmaxOptions:
    """Drop the published tag set, since further training uses all BIOES tags."""
    return options.model_copy(update={"tags": ()})
