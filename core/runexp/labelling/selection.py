"""`runexp select`: active learning, which picks the texts that are most worth labelling."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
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
from runexp.text.normalising import identity
from runexp.text.sampling import choose, varied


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
            if loaded.predictor.is_remote:
                # Each text costs a request, so choose first.
                texts = set(varied((example.text for example in fresh), n))
                fresh = [example for example in fresh if example.text in texts]
            predicted = list(loaded.stream(fresh))
            tasks = list(map(_as_task, choose(predicted, known, n)))
            if path:
                write_tasks(tasks, path, to, [*known, *predicted, *label_samples(loaded)])
    return tasks


def _as_task(example: Example) -> Example:
    """A text that the model did not answer is unlabelled. What the reviewer marks is complete."""
    if not example.unknown:
        return example
    note = f"not prefilled{' throughout' if example.spans else ''}: the model gave no clear answer"
    return replace(example.with_spans(example.spans or None), extra={**example.extra, "note": note})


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
