"""`runexp select`: active learning, which picks the texts that are most worth labelling."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from runexp.api.registry import Registry, installed
from runexp.data.corpus import load_corpus
from runexp.data.corrections import fitting_options
from runexp.data.settings import DataSettings
from runexp.errors import InputError, count, explain_missing_dependency
from runexp.evaluation.results import RECORD, read_record
from runexp.io.files import output_format, read_examples
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.io.outputs import guard_output
from runexp.labelling.tasks import write_tasks
from runexp.logs import log, quiet, show_notes
from runexp.prediction.arguments import as_model, training_files
from runexp.prediction.files import label_samples
from runexp.prediction.model import Model
from runexp.records import Example
from runexp.text.normalising import identity, normalise
from runexp.text.positions import find_positions

# A text whose words are all unseen in train counts as this many expected mistakes.
NOVELTY_WEIGHT = 0.5


@explain_missing_dependency()
def select(
    model: str | Path | Model,
    file: Any,
    output: str | Path | None = None,
    *,
    n: int = 100,
    to: str | None = None,
    exclude: Any = (),
    device: str | None = None,
    plugins: Iterable[str | Path] = (),
    options: ReadOptions | Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> list[Example]:
    """The `n` texts of `file` to label next, best first, with the model's spans and its `doubt`.

    Texts in the corpus of the model's step are left out, as are those in the files `exclude`.
    Any file may also be a DataFrame or a list.
    """
    show_notes()
    path, reading = check_request(n, output, to), read_options(options)
    registry = Registry(files := list(map(Path, plugins)))
    loaded = as_model(model, files, device=device)
    step = (loaded.path or Path()).parent
    with Arguments() as arguments:
        pool, others = arguments.file(file, "file"), arguments.files(exclude, "exclude")
        inputs = [pool, *others, *training_files(step)]
        with guard_output(path, "select", inputs, overwrite=overwrite):
            fresh, known = _candidates(step, pool, others, registry, reading)
            predicted = list(loaded.stream(fresh))
            tasks = choose(predicted, known, n)
            if path:
                write_tasks(tasks, path, to, [*known, *predicted, *label_samples(loaded)])
    return tasks


def check_request(n: int, output: str | Path | None, to: str | None) -> Path | None:
    """Check the arguments that `audit` and `select` share, and return the output's path."""
    if type(n) is not int or n < 1:
        raise InputError(f"n is {n!r}. Give a number of records, 1 or more.")
    if output is None and to is not None:
        raise InputError("`to` is the format of `output`. Give both, or neither.")
    if output is None:
        return None
    output_format(Path(output), installed().formats(), to)
    return Path(output)


def _candidates(
    step: Path, file: Path, others: Sequence[Path], registry: Registry, reading: ReadOptions
) -> tuple[list[Example], list[Example]]:
    """The texts of `file` that are still to label, and the records of train and of `others`."""
    formats = registry.formats()
    pool = list(read_examples(file, formats, reading))
    corpus = _corpus(step, registry, bool(others))
    excluded = [
        e
        for path in others
        for e in read_examples(path, formats, fitting_options(path, formats, reading))
    ]
    labelled = [e for split in corpus.values() for e in split if e.spans is not None]
    fresh = list(_unseen(pool, [*labelled, *excluded]))
    if len(fresh) < len(pool):
        left_out = count(len(pool) - len(fresh), "text")
        log.info("Left out, as blank, repeated or labelled already: %s.", left_out)
    if not fresh:
        raise InputError(f"{file} has no text that is not labelled already. Give other texts.")
    return fresh, [*corpus.get("train", ()), *excluded]


def _corpus(step: Path, registry: Registry, has_exclude: bool) -> dict[str, list[Example]]:
    try:
        if not (step / RECORD).is_file():
            raise InputError("the model is not in a step's folder.")
        settings = DataSettings.model_validate(read_record(step)["data"])
        with quiet():
            return load_corpus(
                settings.model_copy(update={"max_dev": None}), registry.formats()
            ).splits
    except InputError as error:
        if not has_exclude:
            log.warning("its training texts are not known: %s Give them as --exclude.", error)
        return {}


def _unseen(pool: Iterable[Example], taken: Iterable[Example]) -> Iterator[Example]:
    seen = {"", *(identity(example.text, ()) for example in taken)}
    for example in pool:
        if (text := identity(example.text, ())) not in seen:
            seen.add(text)
            yield example


def choose(predicted: Sequence[Example], train: Iterable[Example], n: int) -> list[Example]:
    """Uncertainty sampling with diversity: greedily maximise doubt times the share of new terms.

    A term is new if no text chosen so far has it. Doubt is the expected number of mistakes, plus a
    bonus for terms that train lacks, which alone ranks texts that have no spans or candidates.
    """
    known = {term for example in train for term in _terms(example.text)}
    terms = [_terms(example.text) for example in predicted]
    frequency = Counter(term for text_terms in terms for term in text_terms)
    # Inverse document frequency: rare terms say more about a text.
    weights = {term: math.log(1 + len(terms) / number) for term, number in frequency.items()}

    def share(at: int, without: set[str]) -> float:
        whole = math.fsum(map(weights.__getitem__, terms[at]))
        return math.fsum(weights[term] for term in terms[at] - without) / (whole or 1)

    doubts = [
        _expected_mistakes(example) + NOVELTY_WEIGHT * share(at, known)
        for at, example in enumerate(predicted)
    ]
    heap, covered = [(-doubt, at) for at, doubt in enumerate(doubts)], set[str]()
    chosen: list[Example] = []
    heapq.heapify(heap)
    # Lazy greedy: a text's gain only falls as others are chosen, so recompute only the top one.
    while heap and len(chosen) < n:
        at = heapq.heappop(heap)[1]
        now = (-doubts[at] * share(at, covered), at)
        if heap and heap[0] < now:
            heapq.heappush(heap, now)
            continue
        covered |= terms[at]
        extra = {**predicted[at].extra, "doubt": round(doubts[at], 4)}
        chosen.append(replace(predicted[at], candidates=(), extra=extra))
    return chosen


def _expected_mistakes(example: Example) -> float:
    """For a vote, scores near a half are where its members disagree."""
    scores = (span.score for span in (*(example.spans or ()), *example.candidates))
    return sum(min(score, 1 - score) for score in scores if score is not None)


def _terms(text: str) -> set[str]:
    """Words, plus bigrams of one-character words, such as Han characters."""
    text = normalise(text, ("digits",)).casefold()
    words = [text[start:end] for start, end in find_positions(text, "words")]
    return {*words, *(a + b for a, b in pairwise(words) if len(a) == len(b) == 1)}
