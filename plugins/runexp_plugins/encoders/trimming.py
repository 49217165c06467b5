"""Cutting a pretrained vocabulary to the scripts that a corpus is written in."""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import transformers
from tokenizers import Tokenizer, decoders

from runexp.api import InputError, Pieces


def _scripts(character: str) -> set[str]:
    """A letter's script, as its Unicode name starts: LATIN, CYRILLIC, CJK. Others have none."""
    return {
        unicodedata.name(letter, "").partition(" ")[0]
        for letter in unicodedata.normalize("NFKC", character)
        if unicodedata.category(letter) in ("Lu", "Ll", "Lt", "Lo")
    }


def tokens_in_scripts(vocabulary: Any, texts: Sequence[Pieces]) -> list[int]:
    """The ids of the special tokens, and of those with letters only of ASCII or these scripts."""
    backend = getattr(vocabulary, "backend_tokenizer", None)
    if backend is None:
        raise InputError("`trim_vocabulary` needs a model with a tokenizer.json. Remove it.")
    tokens = {index: token for token, index in backend.get_vocab().items()}
    if isinstance(backend.decoder, decoders.ByteLevel):
        tokens = {index: backend.decoder.decode([token]) for index, token in tokens.items()}
    used = set().union(*map(_scripts, set("".join(map("".join, texts)))))
    foreign = {c for c in set("".join(tokens.values())) if not c.isascii() and _scripts(c) - used}
    kept = {index for index, token in tokens.items() if foreign.isdisjoint(token)}
    return sorted(kept.union(vocabulary.all_special_ids))


def trim_tokenizer(vocabulary: Any, kept: Sequence[int]) -> Any:
    """A tokenizer with only the `kept` tokens, numbered in that order."""
    new = {old: index for index, old in enumerate(kept)}
    definition = json.loads(vocabulary.backend_tokenizer.to_str())
    model = definition["model"]
    if model["type"] == "Unigram":
        model["vocab"] = [entry for old, entry in enumerate(model["vocab"]) if old in new]
        model["unk_id"] = new.get(model["unk_id"])
    else:
        model["vocab"] = {token: new[old] for token, old in model["vocab"].items() if old in new}
    if model["type"] == "BPE":
        tokens, prefix = model["vocab"].keys(), model["continuing_subword_prefix"] or ""
        model["merges"] = [
            (left, right)
            for left, right in model["merges"]
            if tokens >= {left, right, left + right.removeprefix(prefix)}
        ]
    added = (token for token in definition["added_tokens"] if token["id"] in new)
    definition |= {
        "added_tokens": [token | {"id": new[token["id"]]} for token in added],
        "post_processor": _renumbered(definition["post_processor"], new),
        "padding": None,
    }
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(definition)),
        model_max_length=vocabulary.model_max_length,
        **vocabulary.special_tokens_map,
    )


def _renumbered(part: Any, new: Mapping[int, int]) -> Any:
    """A post-processor's definition, with the new ids of the special tokens that it adds."""
    if isinstance(part, list):
        return [_renumbered(item, new) for item in part]
    if not isinstance(part, dict):
        return part
    changes: dict[str, Any] = {
        key: [part[key][0], new[part[key][1]]] for key in ("cls", "sep") if key in part
    }
    if "ids" in part:
        changes["ids"] = [new[old] for old in part["ids"]]
    return {key: _renumbered(value, new) for key, value in part.items()} | changes


def trim_embeddings(model: Any, kept: Sequence[int]) -> None:
    """Keep only those rows of the model's token embeddings, and renumber its special tokens."""
    new = {old: index for index, old in enumerate(kept)}
    table = model.get_input_embeddings()
    table.weight.data = table.weight.data[list(kept)]
    table.padding_idx = new.get(table.padding_idx)
    table.num_embeddings = model.config.vocab_size = len(kept)
    for key, old in model.config.to_dict().items():
        if key.endswith("_token_id") and isinstance(old, int):
            setattr(model.config, key, new.get(old))
