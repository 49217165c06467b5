"""Loading a corpus: its splits from files, a folder, a download or a generator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from runexp.data.completeness import estimate_partial, labelled_rows, mark_unasked_labels
from runexp.data.corrections import correct
from runexp.data.holdout import hold_out, hold_out_texts, related, sample, spare
from runexp.data.relabelling import relabel
from runexp.data.settings import CORPUS_NAMES, SAMPLE, SAMPLE_MESSAGES, DataSettings
from runexp.datasets import addresses, messages
from runexp.datasets.known import KNOWN, credit_for, fetch
from runexp.errors import InputError, count, suggest
from runexp.io.files import read_source
from runexp.io.folders import find_splits
from runexp.io.formats import Format
from runexp.io.options import setting
from runexp.io.source import Source
from runexp.logs import log
from runexp.records import SPLITS, Example, LabelKind, Task, is_nested, is_single_label, task_of
from runexp.text.normalising import identity
from runexp.text.positions import is_unspaced, why_characters

GENERATORS = {SAMPLE: addresses.generate, SAMPLE_MESSAGES: messages.generate}
# The default share of train that is held out as dev.
HOLD_OUT = 0.1
# A span corpus with fewer distinct texts or documents gets no dev split by default.
FEWEST_TO_HOLD_OUT = 20


@dataclass(frozen=True)
class Corpus:
    """The examples of each split, with their name, credit and task."""

    # Shown in result tables. It does not depend on the folder's location.
    name: str
    # Whether any split was generated.
    synthetic: bool
    # Who made the data, where that is known.
    credit: str | None
    splits: dict[str, list[Example]]
    task: Task

    @property
    def raw_split(self) -> str | None:
        return _raw_split(self.splits)

    @cached_property
    def _is_unspaced(self) -> bool:
        return is_unspaced(e.text for e in self.splits.get("train") or raw_text(self.splits))

    @cached_property
    def needs_characters(self) -> str | None:
        """Why the corpus needs character positions although its script has spaces, if it does."""
        examples = self.splits.get("train") or raw_text(self.splits)
        return None if self._is_unspaced else why_characters(examples)

    @property
    def has_character_positions(self) -> bool:
        return self._is_unspaced or self.needs_characters is not None

    @cached_property
    def is_single_label(self) -> bool:
        return self.task == "classes" and is_single_label(self.splits.get("train", ()))

    @cached_property
    def label_kind(self) -> LabelKind:
        train = self.splits.get("train", ())
        if self.task == "classes":
            return "classes"
        if any(span.subject for example in train for span in example.spans or ()):
            return "relations"
        return "nested spans" if is_nested(train) else "flat spans"


def _raw_split(splits: Mapping[str, Sequence[Example]]) -> str | None:
    """The split with unlabelled text: `unlabelled`, or else an unlabelled test split."""
    bare = (name for name in ("unlabelled", "test") if splits.get(name))
    return next((name for name in bare if splits[name][0].spans is None), None)


def raw_text(splits: Mapping[str, Sequence[Example]]) -> Sequence[Example]:
    return splits.get(_raw_split(splits) or "", ())


def load_corpus(
    settings: DataSettings, formats: Mapping[str, Format], limit: int | None = None
) -> Corpus:
    """Read and check every split, then keep `limit` records of each."""
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1 record, not {limit}.")
    given = {split: paths for split in SPLITS if (paths := getattr(settings, split))}
    wanted = [split for split in SPLITS if split not in given]
    splits = {split: _read_split(split, given[split], formats, settings) for split in given}
    if set(settings.train) & set(settings.unlabelled):
        labelled = {identity(e.text, ()) for n in given.keys() - {"unlabelled"} for e in splits[n]}
        rest = [e for e in splits.pop("unlabelled") if identity(e.text, ()) not in labelled]
        splits |= {"unlabelled": rest} if rest else {}
    synthetic = settings.corpus in GENERATORS and bool(wanted)
    credit = None
    if synthetic:
        splits = {**GENERATORS[str(settings.corpus)](settings.size), **splits}
    elif settings.corpus in KNOWN:
        known = KNOWN[settings.corpus]
        for split in wanted:
            if split in known.files:
                splits[split] = _read_split(split, [fetch(settings.corpus, split)], formats, None)
        credit = known.credit
    elif settings.corpus not in (None, *GENERATORS):
        folder = _require_folder(Path(str(settings.corpus)))
        files = find_splits(folder, wanted, formats)
        if not files and not given:
            raise InputError(
                f"{folder}: no file's name contains train, dev, valid, test or unlabelled. "
                "Rename the files, or name each split's file in [data]."
            )
        for split, paths in files.items():
            splits[split] = _read_split(split, paths, formats, settings)
        credit = _credit(files)
    else:
        credit = _credit(given)
    name = _name(settings.corpus, [paths[0] for paths in given.values()])
    if credit:
        log.info("%s: data and labels by %s.", name, credit)
    splits = relabel(splits, settings.rename, settings.drop)
    task = task_of(next((splits[split] for split in SPLITS if split in splits), ()))
    estimate_partial(splits, settings.partial)
    has_own_test = "test" in splits
    _hold_out(name, splits, settings, task)
    if has_own_test:
        # Corrections may change a test split only if it was held out of train.
        settings = settings.model_copy(update={"hold_out_test": 0})
    to_check = [] if "test" in splits else _hold_out_texts(splits, settings)
    for path in settings.corrections:
        correct(splits, path, formats, settings, to_check)
    if to_check:
        splits["test"] = [example for example in to_check if example.spans is not None] or to_check
    for split, most in {"dev": settings.max_dev, "unlabelled": settings.max_unlabelled}.items():
        if most and split not in splits:
            log.info("%s has no %s split, so data.max_%s is not used.", name, split, split)
        elif most and most < len(whole := splits[split]):
            note = "%s: data.max_%s keeps %s of %s."
            log.info(note, split, split, f"{most:,}", count(len(whole), "record"))
            if split == "dev" and settings.spare_dev == "train":
                splits["dev"], spared = spare(whole, most, settings.hold_out_seed)
                splits["train"] = [*splits.get("train", ()), *spared]
            else:
                splits[split] = sample(whole, most, settings.hold_out_seed)
    kept = {split: _limited(splits[split], limit, task) for split in SPLITS if split in splits}
    return Corpus(name, synthetic, credit, kept, task)


def _credit(files: Mapping[str, Sequence[Path]]) -> str | None:
    paths = [path for split in files.values() for path in split]
    return credit_for(paths) if all(path.is_file() for path in paths) else None


def _hold_out(
    name: str, splits: dict[str, list[Example]], settings: DataSettings, task: Task
) -> None:
    dev = settings.hold_out
    if dev is None and "dev" not in splits and "train" in splits and task == "classes":
        dev = HOLD_OUT
        log.info(
            "Every span of train is a whole text, so %s is a corpus of classes, and "
            "data.hold_out is %g unless you set it.",
            *(name, dev),
        )
    elif dev is None and "dev" not in splits:
        is_enough = len(related(splits.get("train", ()), settings.normalise)) >= FEWEST_TO_HOLD_OUT
        dev = HOLD_OUT if is_enough else 0
    shares = {"test": ("hold_out_test", settings.hold_out_test), "dev": ("hold_out", dev)}
    for split, (key, share) in shares.items():
        if share and split in splits:
            log.info("%s has a %s split, so data.%s is not used.", name, split, key)
        elif share and "train" in splits:
            splits["train"], splits[split] = hold_out(
                splits["train"], share, settings.hold_out_seed, settings.normalise, split
            )


def _hold_out_texts(splits: dict[str, list[Example]], settings: DataSettings) -> list[Example]:
    """Take the sample that the user is to check out of `unlabelled`."""
    if not settings.hold_out_texts or "unlabelled" not in splits:
        return []
    splits["unlabelled"], held = hold_out_texts(
        splits["unlabelled"], settings.hold_out_texts, settings.hold_out_seed
    )
    return held


def _limited(examples: list[Example], limit: int | None, task: Task) -> list[Example]:
    """The first records, or for classes a sample, since such files are often sorted by class."""
    classed = task == "classes" and any(example.spans for example in examples)
    # Reusing the hold-out seed would bias this sample.
    return sample(examples, limit, -1) if limit and classed else examples[:limit]


def _name(corpus: str | None, given: Sequence[Path]) -> str:
    if corpus is None:
        return given[0].resolve().parent.name or given[0].stem
    name = corpus if corpus in CORPUS_NAMES else Path(corpus).resolve().name
    return "+".join([name, *(path.stem for path in given)])


def _require_folder(folder: Path) -> Path:
    if folder.is_file():
        raise InputError(
            f"{folder}: a corpus is a folder, and this is a file. "
            "Give its folder, or name the file as data.train."
        )
    if not folder.is_dir():
        raise InputError(
            f'{folder}: there is no such folder, and no corpus named "{folder.name}". '
            f"{suggest(folder.name, CORPUS_NAMES)}"
        )
    return folder


def _read_split(
    split: str, paths: Sequence[Path], formats: Mapping[str, Format], options: DataSettings | None
) -> list[Example]:
    sources = [Source(path, options) for path in paths]
    files = [list(read_source(source, formats)) for source in sources]
    for at, (source, examples) in enumerate(zip(sources, files, strict=True)):
        source.log_notes()
        _check_ids(source.path, examples)
        files[at] = examples if split == "unlabelled" else labelled_rows(examples, source)
        if split == "train" and options and source.path in options.unlabelled:
            files[at] = [example for example in files[at] if example.spans is not None]
    # A test split must be labelled throughout, or not at all.
    if split in ("train", "dev") or (
        split == "test" and any(e.spans is not None for examples in files for e in examples)
    ):
        for path, examples in zip(paths, files, strict=True):
            _check_labelled(split, path, examples)
    joined = [example for examples in files for example in examples]
    if len({example.id for example in joined}) < len(joined):
        log.info("%s: the files share ids, so each id now starts with its file's number.", split)
        joined = [
            replace(example, id=f"{number}:{example.id}")
            for number, examples in enumerate(files, 1)
            for example in examples
        ]
    if split != "unlabelled":
        return mark_unasked_labels(joined, split, sources)
    is_train = bool(options and set(paths) & set(options.train))
    if not is_train and (spans := sum(len(example.spans or ()) for example in joined)):
        log.info("unlabelled: only the text is used, not its %s.", count(spans, "span"))
    return [replace(example, spans=None, candidates=()) for example in joined]


def _check_ids(path: Path, examples: Sequence[Example]) -> None:
    lines: dict[str, int] = {}
    for example in examples:
        if example.id in lines:
            raise InputError(
                f'{path}:{example.line}: the id "{example.id}" was already used at line '
                f"{lines[example.id]}. Give each record its own id, or give no ids."
            )
        lines[example.id] = example.line


def _check_labelled(split: str, path: Path, examples: Sequence[Example]) -> None:
    for example in examples:
        if example.spans is None:
            need = "other test records are" if split == "test" else f"the {split} split must be"
            place = path / example.id if path.is_dir() else f"{path}:{example.line}"
            raise InputError(
                f"{place}: the record is not labelled, but {need}. "
                'Give "spans": [] to a text with no entities, or use it as data.unlabelled. '
                f"{setting('blank_rows')} says what all such records mean. "
                "With no labels at all, give `auto` a teacher, as --lexicon or --model. "
                "If a field holds the texts' classes, name it as data.class_field."
            )
