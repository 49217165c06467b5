"""Initialising a model: from its settings, or from the step that `init` names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from runexp.api.nn import Encoder, Head
from runexp.api.registry import Registry
from runexp.io.documents import are_documents
from runexp.logs import log
from runexp.models.folder import read_description
from runexp.models.network import Network, load_encoder
from runexp.models.neural import SingleModel
from runexp.records import Example
from runexp.text.positions import rule_of_script
from runexp.text.windows import Pieces, Tokenizer
from runexp.training.settings import TrainingSettings

# Warn above this share of unknown words.
UNKNOWN_SHARE = 0.2
# Warn above this many extra subword tokens per letter, which suggests another language's model.
FRAGMENT_SHARE = 0.15


def describe(
    settings: TrainingSettings, examples: Sequence[Example], init: Path | None, registry: Registry
) -> SingleModel:
    """The description of a model without a head."""
    source = read_description(init, registry) if init else None
    # A vocabulary that was built from unfolded text may lack the folded forms.
    can_fold = not isinstance(source, SingleModel) or source.published or source.fold_unicode
    return SingleModel(
        documents=are_documents(examples),
        fold_unicode=settings.fold_unicode and can_fold,
        encoder=settings.encoder,
        positions=settings.positions or rule_of_script(example.text for example in examples),
        normalise=settings.normalise,
        max_length=settings.max_length,
    )


def start_encoder(
    model: SingleModel,
    examples: Sequence[Example],
    init: Path | None,
    registry: Registry,
    prompts: Sequence[Pieces] = (),
) -> Encoder:
    texts = [model.rule.split(example.text)[0] for example in examples]
    if init is None:
        encoder = model.encoder.factory.create(model.encoder.options, [*texts, *prompts])
    else:
        _compare_rules(model, init, registry)
        encoder = load_encoder(model, init)
    _check_vocabulary(encoder.tokenizer, texts)
    return encoder


def _compare_rules(model: SingleModel, init: Path, registry: Registry) -> None:
    source = read_description(init, registry)
    assert isinstance(source, SingleModel)
    if source.positions != model.positions or set(source.normalise) != set(model.normalise):
        log.warning(
            "`init` saw its text with positions = %s and normalise = %s, and this step has %s and "
            "%s. Unless you mean that, give both the same.",
            *(source.positions, list(source.normalise), model.positions, list(model.normalise)),
        )


def _check_vocabulary(tokenizer: Tokenizer, texts: Sequence[Pieces]) -> None:
    counts = Counter(piece for text in texts for piece in text if piece.strip().isalpha())
    letters = sum(len(piece.strip()) * count for piece, count in counts.items())
    unknown = sum(count for piece, count in counts.items() if not tokenizer.knows(piece))
    extra_tokens = sum((tokenizer.cost(piece) - 1) * count for piece, count in counts.items())
    if unknown > UNKNOWN_SHARE * counts.total() or extra_tokens > FRAGMENT_SHARE * letters:
        log.warning(
            "the encoder's vocabulary does not fit this text: %.0f%% of the words are unknown to "
            "it, and a word takes %.1f tokens. Choose a model for the text's language. "
            "If its vocabulary is built from this corpus, more text would help.",
            100 * unknown / counts.total(),
            1 + extra_tokens / counts.total(),
        )


def inherit_head(network: Network, init: Path, registry: Registry) -> None:
    """Copy the head's weights from the run in `init`, matching classes by name."""
    source = read_description(init, registry)
    assert isinstance(source, SingleModel) and network.description.head is not None
    if source.head is None:
        return
    # A published model's tag classifier can initialise any tagging head.
    if source.head.name != network.description.head.name and not source.published:
        log.info("the head starts anew, because `init` has a %s head", source.head.name)
        return
    # A dropped label is renamed to "", which matches no real label.
    labels = (
        "" if label in source.drop else source.rename.get(label, label) for label in source.labels
    )
    source = source.model_copy(update={"labels": tuple(labels)})
    if merged := sorted(label for label, n in Counter(source.labels).items() if label and n > 1):
        note = "`rename` merges labels of `init`. These take the weights of only the first: %s"
        log.warning(note, ", ".join(merged))
    old = Network.load(source, init).head
    weights, new = old.state_dict(), network.head.state_dict()
    fresh = [name for name in new if not _copy(name, weights.get(name), old, network.head)]
    if fresh:
        log.info(
            "these head weights differ from those of `init` and start anew: %s", ", ".join(fresh)
        )
    added = sorted(set(network.description.labels) - set(source.labels))
    if added and network.head.classes:
        log.info("these labels are not in `init` and start anew: %s", ", ".join(added))


def _copy(name: str, weights: torch.Tensor | None, old: Head, new: Head) -> bool:
    target = new.state_dict()[name]
    if weights is None or weights.dim() != target.dim():
        return False
    shared = [label for label in new.classes if label in old.classes]
    indices = [torch.arange(size) for size in target.shape]
    for axis in new.class_axes.get(name, ()):
        weights = weights.index_select(axis, _indices(old.classes, shared))
        indices[axis] = _indices(new.classes, shared)
    if list(weights.shape) != [len(index) for index in indices]:
        return False
    target[torch.meshgrid(*indices, indexing="ij") if indices else ()] = weights
    return True


def _indices(classes: Sequence[str], wanted: Sequence[str]) -> torch.Tensor:
    return torch.tensor([classes.index(label) for label in wanted], dtype=torch.long)
