"""A model's speed on one core, from text to spans, beside CRFsuite, spaCy and `usaddress`."""

import gc
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from accuracy import token_spans
from timing import alternate

import runexp
from runexp import Span
from runexp.api.registry import installed
from runexp.automl.profile import locate_data
from runexp.data.corpus import Corpus, load_corpus
from runexp.data.settings import DataSettings
from runexp.evaluation.scoring import score
from runexp.paths import size_of

# From texts to the (start, end, label) of each one's spans.
Tagger = Callable[[Sequence[str]], list[list[tuple[int, int, str]]]]

CRF_ROUNDS = 40
SPACY_TEXTS, SPACY_BATCHES = 500, (32, 128, 1000)


def crfsuite(corpus: Corpus, scratch: Path) -> Tagger:
    """Eleven features for a word, and seven for a character. A word's own ones are cached."""
    import pycrfsuite

    token = re.compile(r"(?s)." if corpus.has_character_positions else r"\w+|\S")

    @lru_cache(2**16)
    def spelling(word: str) -> tuple[str, list[str]]:
        lower = word.lower()
        shape = re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", re.sub(r"\d+", "0", word)))
        affixes = [f"p{lower[:3]}", f"s{lower[-3:]}", f"t{lower[-2:]}"] if word[1:] else []
        return lower, [f"w{lower}", *affixes, *[f"k{shape}"] * word.isascii()]

    def read(text: str) -> tuple[list[tuple[int, int]], list[list[str]]]:
        matches = list(token.finditer(text))
        spelled = [spelling(match[0]) for match in matches]
        words = ["", "", *(lower for lower, _ in spelled), "", ""]
        around = zip(spelled, words, words[1:], words[3:], words[4:], strict=False)
        return [match.span() for match in matches], [
            [*own, f"a{a}", f"b{b}", f"c{c}", f"d{d}", f"l{b} {w}", f"r{w} {c}"]
            for (w, own), a, b, c, d in around
        ]

    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    for example in corpus.splits["train"]:
        offsets, features = read(example.text)
        tags = ["O"] * len(offsets)
        for start, end, label in token_spans(example, offsets):
            tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
        trainer.append(features, tags)
    trainer.set_params({"c1": 0.1, "c2": 0.1, "max_iterations": CRF_ROUNDS})
    trainer.train(str(scratch / "crf"))
    tagger.open(str(scratch / "crf"))

    def tag(text: str) -> list[tuple[int, int, str]]:
        (offsets, features), spans, previous = read(text), list[tuple[int, int, str]](), "O"
        for (start, end), name in zip(offsets, tagger.tag(features), strict=True):
            if name[0] == "I" and name[2:] == previous[2:]:
                spans[-1] = spans[-1][0], end, name[2:]
            elif name != "O":
                spans.append((start, end, name[2:]))
            previous = name
        return spans

    return lambda texts: list(map(tag, texts))


def spacy(corpus: Corpus, texts: Sequence[str]) -> Tagger:
    """Its `efficiency` pipeline at its best batch size. It trains briefly, for timing alone."""
    from spacy import training, util
    from spacy.cli.init_config import init_config

    language = "zh" if corpus.has_character_positions else "en"
    config = init_config(lang=language, pipeline=["ner"], optimize="efficiency", silent=True)
    nlp, train = util.load_model_from_config(config, auto_fill=True), []
    for example in corpus.splits["train"][:SPACY_TEXTS]:
        gold = nlp.make_doc(example.text)
        spans = (gold.char_span(s.start, s.end, s.label) for s in example.spans or ())
        gold.ents = util.filter_spans(filter(None, spans))
        train.append(training.Example(nlp.make_doc(example.text), gold))
    optimiser = nlp.initialize(lambda: train)
    for batch in util.minibatch(train, 16):
        nlp.update(batch, sgd=optimiser)

    def tag(size: int, texts: Sequence[str]) -> list[list[tuple[int, int, str]]]:
        documents = nlp.pipe(texts, batch_size=size)
        return [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in documents]

    rates = alternate(1, {str(n): (1, partial(tag, n, texts[:1000])) for n in SPACY_BATCHES})
    return partial(tag, int(max(rates, key=rates.__getitem__)))


def measure(data: Path, model: Path, texts: int, rounds: int, scratch: Path) -> dict[str, Any]:
    """F1 is on test, or else on dev. The same texts are timed, repeated as needed."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    files = locate_data(data, None)[0]
    corpus = load_corpus(DataSettings(**files), installed().formats())
    gold = corpus.splits["test" if "test" in files else "dev"]
    own = [example.text for example in gold]
    timed = list(islice(cycle(own), texts))
    ours, crf = runexp.load(model), crfsuite(corpus, scratch)
    sides = {"runexp": ours.predict, "crfsuite": crf, "spacy": spacy(corpus, timed)}
    if data.name == "usaddress":
        import usaddress

        sides["usaddress"] = lambda texts: list(map(usaddress.parse, texts))
    # No side should pay for collecting the other sides' objects.
    gc.freeze()
    rates = alternate(rounds, {name: (texts, partial(tag, timed)) for name, tag in sides.items()})
    pairs = zip(gold, crf(own), strict=True)
    by_crf = [example.with_spans(tuple(Span(*span) for span in spans)) for example, spans in pairs]
    assert ours.path is not None
    return {
        "ratios": {f"runexp_vs_{name}": rates["runexp"] / rates[name] for name in [*rates][1:]},
        "texts_per_second": rates,
        "f1": {
            "runexp": 100 * score(gold, ours.predict(own)).f1,
            "crfsuite": 100 * score(gold, by_crf).f1,
        },
        "setup": {"megabytes": size_of(ours.path) / 1e6},
    }
