"""From what a user gives `auto` to a manifest's [data] table, and what the corpus is like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

from runexp.api.registry import installed
from runexp.data.corpus import HOLD_OUT, Corpus
from runexp.data.holdout import related, sample
from runexp.data.settings import CORPUS_NAMES
from runexp.errors import InputError, count
from runexp.io.files import read_source
from runexp.io.folders import find_splits
from runexp.io.formats import folder_formats
from runexp.io.options import ReadOptions, read_options
from runexp.io.source import Source
from runexp.logs import log
from runexp.manifest.layers import Table
from runexp.records import SPLITS, Example
from runexp.steps.splits import Split
from runexp.training.defaults import Size

# This many records are enough to calibrate and to choose on. More would only take time.
ENOUGH_HELD_OUT = 1000
# With fewer distinct texts or documents, none can be spared for a test split.
FEWEST_FOR_TEST = 5
_NOT_DATA = ("readme", "license", "licence", "citation")


@dataclass(frozen=True)
class DatasetProfile:
    """A corpus, as the planner sees it."""

    # The manifest's [data], and the files of text that only pretraining reads.
    table: Table
    unlabelled: list[str]
    corpus: Corpus
    language: str | None
    train: Size
    # The number of characters in the splits that a run predicts.
    predicted: int

    def __str__(self) -> str:
        corpus = self.corpus
        labels = count(len(Split(corpus.splits["train"]).labels), "label")
        # Where teachers label the texts, train has those that they labelled.
        names = {"train": "taught"} if "unlabelled" in self.table else {}
        splits = (
            (names.get(name, name), corpus.splits[name]) for name in SPLITS if name in corpus.splits
        )
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in splits)
        language = f'the language "{self.language}"' if self.language else "an unknown language"
        return f"{corpus.name}: {corpus.label_kind} with {labels}, in {language}; {sizes} records"


def locate_data(
    data: str | Path | Table,
    given: ReadOptions | Mapping[str, Any] | None,
    needs_train: bool = True,
) -> tuple[Table, list[str]]:
    """The [data] table, and the unlabelled files, kept apart so that runs do not predict them."""
    options = read_options(given)
    table = options.model_dump(mode="json", exclude_unset=True)
    if isinstance(data, str) and data in CORPUS_NAMES:
        return {"corpus": data, **table}, []
    files = data if isinstance(data, Mapping) else _files(Path(data).expanduser().resolve())
    if "train" not in files and (needs_train or "unlabelled" not in files):
        raise InputError(f"the data has only {' and '.join(files)}. Give it a train split.")
    files = {split: list(map(str, paths)) for split, paths in files.items()}
    raw = files.pop("unlabelled", [])
    if "test" in files:
        first = next(read_source(Source(Path(files["test"][0]), options), installed().formats()))
        if first.spans is None:
            log.info("The test split has no labels, so `runexp predict` is left to predict it.")
            raw += files.pop("test")
    return {s: paths[0] if len(paths) == 1 else paths for s, paths in files.items()} | table, raw


def _files(path: Path) -> dict[str, list[Path]]:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if not path.is_dir():
        return {"train": [path]}
    found = find_splits(path, SPLITS, installed().formats())
    if found.keys() - {"unlabelled"}:
        return found
    inside = [
        entry
        for entry in sorted(path.glob("[!.]*"))
        if (entry.is_file() or folder_formats(Source(entry), installed().formats()))
        and not entry.name.lower().startswith(_NOT_DATA)
        and [entry] not in found.values()
    ]
    if found and not inside:
        return found
    if len(inside) != 1:
        raise InputError(
            f"{path}: no file's name contains train, and it has {count(len(inside), 'file')} that "
            "could be the training data. Give one file, or put train, dev and test in their names."
        )
    log.info("%s is the only file of data there, so it is the train split.", inside[0])
    return {"train": inside, **found}


def held_out_keys(corpus: Corpus, table: Table) -> Table:
    """The keys of [data] that give a corpus a dev and a test split, no larger than they need be."""
    train, dev = corpus.splits["train"], corpus.splits.get("dev", ())
    has_own_dev = bool(dev) and ("dev" in table or "corpus" in table)
    pool = train if has_own_dev else [*train, *dev]
    share = HOLD_OUT if dev else 2 * HOLD_OUT
    if share * len(pool) > 1.2 * ENOUGH_HELD_OUT:
        share = float(f"{ENOUGH_HELD_OUT / len(pool):.2g}")
    keys: Table = {} if has_own_dev else {"hold_out": share}
    if "test" not in corpus.splits and len(related(pool)) >= FEWEST_FOR_TEST:
        keys["hold_out_test"] = share
    if has_own_dev and len(dev) > 1.2 * ENOUGH_HELD_OUT and 2 * len(dev) > len(train):
        keys["max_dev"] = ENOUGH_HELD_OUT
    return keys


def detect_language(train: Sequence[Example]) -> str | None:
    """The commonest verdict on parts of a sample. chardet reads 2 KB, and needs lower case."""
    import chardet

    texts = "\n".join(example.text[:1000] for example in sample(train, 2000, 0)).lower()
    parts = (texts[at : at + 2000] for at in range(0, min(len(texts), 18_000) or 1, 2000))
    return mode(chardet.detect(part.encode(errors="replace"))["language"] for part in parts)


def profile_dataset(table: Table, unlabelled: list[str], corpus: Corpus) -> DatasetProfile:
    language = detect_language(corpus.splits["train"])
    sizes = {name: Split(split).size for name, split in corpus.splits.items()}
    train = sizes.pop("train")
    predicted = sum(size.characters for size in sizes.values())
    return DatasetProfile(table, unlabelled, corpus, language, train, predicted)
