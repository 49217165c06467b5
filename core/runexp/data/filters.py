"""Cleaning the train split: fixing noisy labels, and dropping texts that leak into dev or test."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from runexp.errors import count
from runexp.logs import log
from runexp.records import Example, Span
from runexp.text.normalising import Normalisation, identity, normalise

# A label is noise if its mention occurs at least COMMON times, and the label has less than
# NOISE_SHARE of those occurrences and fewer than NOISE_COUNT.
COMMON, NOISE_SHARE, NOISE_COUNT = 10, 0.1, 5


def denoise(train: Sequence[Example], rules: Sequence[Normalisation] = ()) -> list[Example]:
    """Replace the rare labels of a frequent mention with its most common label."""

    def mention(example: Example, span: Span) -> str:
        return normalise(example.text[span.start : span.end], rules)

    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for example in train:
        for span in example.spans or ():
            if span.subject is None:
                seen[mention(example, span)][span.label] += 1
    usual = {
        (text, label): min(labels, key=lambda other: (-labels[other], other))
        for text, labels in seen.items()
        for label, number in labels.items()
        if labels.total() >= COMMON and number < min(NOISE_SHARE * labels.total(), NOISE_COUNT)
    }
    changed = sum(seen[text][label] for (text, label), new in usual.items() if new != label)
    log.info("train: data.denoise gave %s their mention's usual label.", count(changed, "span"))

    def relabelled(example: Example) -> Example:
        def relabel(span: Span) -> Span:
            label = usual.get((mention(example, span), span.label), span.label)
            return span if span.subject else replace(span, label=label)

        spans = (span.with_subjects(relabel) for span in example.spans or ())
        return replace(example, spans=tuple({span.key: span for span in spans}.values()))

    return list(map(relabelled, train))


def drop_leaks(
    train: Sequence[Example], scored: Iterable[Example], rules: Sequence[Normalisation] = ()
) -> list[Example]:
    texts = {identity(example.text, rules) for example in scored if example.spans is not None}
    kept = [example for example in train if identity(example.text, rules) not in texts]
    dropped = count(len(train) - len(kept), "record")
    log.info("train: data.drop_leaks left out %s whose text is in dev or test.", dropped)
    return kept
