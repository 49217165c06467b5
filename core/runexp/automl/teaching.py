"""What `auto` does differently when teachers label most of its texts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import ceil
from pathlib import Path
from typing import NamedTuple

from runexp.api.registry import installed
from runexp.automl.given import NO_LOCAL_MODEL
from runexp.automl.portfolio import Candidate, Length, Portfolio
from runexp.automl.selection import Choice, choose_best
from runexp.automl.state import BEST, Entry
from runexp.data.corpus import HOLD_OUT, Corpus, load_corpus
from runexp.data.holdout import related
from runexp.data.settings import DataSettings
from runexp.data.teaching import SURE
from runexp.errors import count
from runexp.evaluation.results import Result
from runexp.io.files import read_source
from runexp.io.native import read_native
from runexp.io.source import Source
from runexp.labelling.tasks import write_tasks
from runexp.logs import quiet
from runexp.manifest.layers import Table
from runexp.models.llm import LanguageModel
from runexp.records import Example, Span, Task, is_single_label, labels_of
from runexp.steps.splits import Split
from runexp.steps.teachers import TEXTS
from runexp.training.defaults import count_windows

# With this many labelled records, given models only compete with the trained ones.
ENOUGH_LABELLED = 1000
# Labelled records: the fewest to split at all, the most that dev or test needs, and the fewest
# that may overrule the default choice of `best`.
FEWEST_TO_SPLIT, HELD_OUT, FEWEST_TO_CHOOSE = 15, 100, 20
# With longer training, a student of rules learns by heart which names they lack.
# It gets so many epochs or windows, whichever is less, and on few texts up to so many steps.
LIST_EPOCHS, LIST_WINDOWS, LIST_STEPS = 2, 7000, 60
# A further round of training is worth it from this many epochs.
SHORTEST_ROUND = 0.5
# The unlabelled text that is learnt from, and the sample that the user is asked to check.
MOST_CHARACTERS, SAMPLE_CHARACTERS, SAMPLE_SIZES = 1_000_000, 20_000, (10, 100)


def teaching_data(table: Table, unlabelled: list[str]) -> Table | None:
    """The [data] table for teaching. None if labels are plentiful, or every text has them."""
    settings, formats = DataSettings.model_validate(table), installed().formats()
    labelled = {
        str(file): len([*islice(_with_spans(Source(file, settings)), ENOUGH_LABELLED)])
        for file in settings.train
    }
    if not (labelled or unlabelled) or sum(labelled.values()) >= ENOUGH_LABELLED:
        return None
    files = {
        "train": [file for file in labelled if labelled[file]],
        TEXTS: [*labelled, *unlabelled],
    }
    rest = {key: value for key, value in table.items() if key != "train"}
    table = {split: paths for split, paths in files.items() if paths} | rest
    # Without the corrections, so that adding some does not change what is held out.
    whole = DataSettings.model_validate(table | {"hold_out": 0, "corrections": []})
    with quiet():
        splits = load_corpus(whole, formats).splits
    return table | _held_out_keys(splits) if TEXTS in splits else None


def _with_spans(source: Source) -> Iterator[Example]:
    return (example for example in read_source(source, installed().formats()) if example.spans)


def _held_out_keys(splits: Mapping[str, list[Example]]) -> Table:
    labelled, texts = len(related(splits.get("train", ()))), Split(splits[TEXTS])
    length = max(1, texts.size.characters / len(texts))
    keys: Table = {"hold_out": 0} if labelled and "dev" not in splits else {}
    if labelled >= FEWEST_TO_SPLIT:
        share = min(1 / 3, max(HOLD_OUT, HELD_OUT / labelled))
        keys = {"hold_out": round(share / (1 - share), 2)} if keys else {}
        keys |= {} if "test" in splits else {"hold_out_test": round(share, 2)}
    elif "test" not in splits:
        size = sorted([*SAMPLE_SIZES, round(SAMPLE_CHARACTERS / length)])[1]
        keys["hold_out_texts"] = min(size, len({example.text for example in texts}) // 5)
    if len(splits.get("dev", ())) > ENOUGH_LABELLED:
        keys["max_dev"] = ENOUGH_LABELLED
    if texts.size.characters > MOST_CHARACTERS:
        keys["max_unlabelled"] = max(1, round(MOST_CHARACTERS / length))
    return keys


def with_train(corpus: Corpus, train: list[Example]) -> Corpus:
    """The corpus as a taught run sees it."""
    task: Task = "classes" if is_single_label([e for e in train if not e.unknown]) else "spans"
    return replace(corpus, splits=corpus.splits | {"train": train}, task=task)


class Round(NamedTuple):
    """More training for a student."""

    suffix: str
    purpose: str
    teachers: list[str]
    # The windows in an epoch, and the most epochs that are of use.
    windows: int
    epochs: float

    def entry(self, last: Entry, left: float) -> Entry | None:
        """A run that starts from the last member's weights, if it is new and there is time."""
        size, name = last.table["batch_size"], f"{last.name}_{self.suffix}"
        step = max(last.seconds - last.rest, 1e-3) / last.table["steps"]
        steps = min(ceil(self.epochs * self.windows / size), int((left - last.rest) / step))
        if self.suffix in last.name.split("_") or steps * size < SHORTEST_ROUND * self.windows:
            return None
        table: Table = {"extends": last.name, "init": last.name, "teachers": self.teachers}
        table |= {"steps": steps, "batch_size": size}
        table |= {"stop_after": ""} if "stop_after" in last.table else {}
        entry = Entry.of("runs", name, f"{self.purpose}: {count(steps, 'step')}.", table)
        changes = entry.model_dump(exclude_unset=True) | {"seconds": last.rest + steps * step}
        return last.model_copy(update=changes)


@dataclass(frozen=True)
class Teaching:
    """The teachers of one search, and its corpus."""

    given: Sequence[Entry]
    corpus: Corpus

    @property
    def can_choose(self) -> bool:
        return len(self.corpus.splits.get("dev", ())) >= FEWEST_TO_CHOOSE

    @property
    def _rules(self) -> list[str]:
        return [e.name for e in self.given if e.table.keys() & {"lexicon", "patterns"}]

    def entries(self, members: Sequence[Entry]) -> list[Entry]:
        """The teachers' steps. The second half of an LLM's requests waits for the first student."""
        entries = []
        for given in self.given:
            keys = given.table
            if "lexicon" in keys and "ignore_case" not in keys:
                keys = {"loose": True} | keys
            if "llm" in keys:
                keys = {"splits": [TEXTS]} | keys
            if half := self._halves.get(given.name):
                first = keys | {"llm": keys["llm"] | {"max_requests": half}}
                comment = f"Half of the requests of {given.name}, for varied texts."
                entries.append(Entry.of("models", f"{given.name}_first", comment, first))
                if not members:
                    continue
                keys = keys | {"doubts": members[0].name}
            entries.append(Entry.of("models", given.name, "A teacher.", keys))
        return entries

    @cached_property
    def _halves(self) -> dict[str, int]:
        """Half of the cap of each LLM whose cap does not cover the texts."""
        halves = {}
        for given in self.given:
            if "llm" in given.table and "doubts" not in given.table:
                model = LanguageModel(llm=given.table["llm"], labels=given.table["labels"])
                if 1 < model.llm.max_requests < len(model.questions(self.corpus.splits[TEXTS])):
                    halves[given.name] = model.llm.max_requests // 2
        return halves

    def teachers(self, members: Sequence[Entry]) -> list[str]:
        """Those of the next student."""
        waiting = () if members else self._halves
        return [f"{e.name}_first" if e.name in waiting else e.name for e in self.given]

    @property
    def self_trains(self) -> bool:
        """A student's own answers add nothing to those of rules, which answer every text."""
        return len(self._rules) < len(self.given)

    def portfolio(self, usual: Portfolio) -> Portfolio:
        """No further members, which few labels could not choose among, and no long training."""
        stages = [s.model_copy(update={"stretch": 1}) for s in usual.stages if not s.repeats]
        windows = count_windows(self.corpus, Split(self.corpus.splits[TEXTS]).size)
        epochs = min(LIST_EPOCHS, LIST_WINDOWS / windows)
        candidates = {
            name: candidate if self.self_trains else _shortened(candidate, epochs)
            for name, candidate in usual.candidates.items()
        }
        return usual.model_copy(update={"stages": stages or usual.stages, "candidates": candidates})

    def rounds(self, members: Sequence[Entry]) -> Iterator[Round]:
        """What to go on with, each time from the last member."""
        train, texts = (Split(self.corpus.splits.get(name, ())) for name in ("train", TEXTS))
        if self.self_trains:
            purpose = "It goes on, with its own confident answers as labels too"
            teachers = [members[-1].name, *self.teachers(members)]
            yield Round("self", purpose, teachers, count_windows(self.corpus, texts.size), 3)
        if self.can_choose and set(train.labels) == set(labels_of(self.corpus.splits["dev"])):
            purpose = "It goes on, with your labels alone"
            yield Round("tuned", purpose, [], count_windows(self.corpus, train.size), 10)

    def choose(self, members: Sequence[Entry], results: Mapping[str, Result]) -> Choice:
        """With too few labels to choose on, `best` is the last student, behind any rules."""
        if self.can_choose:
            local = [e for e in self.given if e.table.keys().isdisjoint(NO_LOCAL_MODEL)]
            return choose_best(members, local, results)
        student, rules = members[-1], self._rules
        if not rules:
            entry = Entry.of("runs", BEST, "The last student.", {"extends": student.name})
            return Choice(entry, 0, student)
        comment = "The rules' matches, and what the last student is sure of between them."
        # With these weights, a match alone reaches the threshold.
        weights = [*[round(SURE / (1 - SURE))] * len(rules), 1]
        table = {"members": [*rules, student.name], "weights": weights, "threshold": SURE}
        return Choice(Entry.of("ensembles", BEST, comment, table | {"calibrate": False}), 0, None)


def _shortened(candidate: Candidate, epochs: float) -> Candidate:
    least = candidate.least
    most = Length(epochs=epochs, steps=min(least.steps, LIST_STEPS))
    least = most.model_copy(update={"epochs": min(least.epochs, epochs)})
    return candidate.model_copy(update={"least": least, "most": most})


def write_sample(best: Result, file: Path) -> None:
    """A review sheet of the held-out texts, filled in by `best`."""
    tasks = read_native(best.folder / "predictions" / "test.jsonl")
    labels = [Example("", "a b", (Span(0, 1, label),)) for label in best.run.labels or ()]
    write_tasks(tasks, file, None, [] if best.run.single_label else labels)
