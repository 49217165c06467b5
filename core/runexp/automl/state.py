"""What `auto` has decided so far, and the manifest that says so."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import tomlkit
from pydantic import BaseModel, ValidationError

from runexp.atomic import write_json, write_text
from runexp.digests import digest_path
from runexp.errors import InputError
from runexp.evaluation.results import RECORD
from runexp.logs import log
from runexp.manifest.layers import Table

MANIFEST, STATE, BEST, SAMPLE = "manifest.toml", "auto.json", "best", "check.csv"
# The steps that `--fast` adds.
TEACHER, STUDENT = "teacher", "fast"


class Entry(BaseModel):
    """A model that `auto` chose to train, or the choice among them."""

    name: str
    comment: str
    # The manifest's tables, by their dotted names.
    tables: dict[str, Table]
    # Its candidate, its cost times its steps, and the stage and budget that chose it.
    family: str = ""
    effort: float = 0
    stage: int = 0
    budget: float = 0
    # Its estimated time, and the part of that which is not training.
    seconds: float = 0
    rest: float = 0

    @classmethod
    def of(cls, section: str, name: str, comment: str, table: Table) -> "Entry":
        return cls(name=name, comment=comment, tables={f"{section}.{name}": table})

    @property
    def table(self) -> Table:
        """The table of the step that has its name, which is its last."""
        return [*self.tables.values()][-1]


class Headline(BaseModel):
    """The score of `best` on texts that chose nothing, and its 95% interval. All are 0 to 1."""

    f1: float | None = None
    low: float | None = None
    high: float | None = None
    measured_on: str
    # With no labels to score it on: its F1 against its teachers' spans.
    agreement: float | None = None

    def __str__(self) -> str:
        if self.agreement is not None:
            return (
                f"Its agreement with the teacher is {100 * self.agreement:.1f}, on "
                f"{self.measured_on}. That is not its accuracy, which only your labels can show."
            )
        if self.f1 is None or self.low is None or self.high is None:
            return f"It has no score, since it was measured on {self.measured_on}."
        return (
            f"Its F1 is {100 * self.f1:.1f}, with a 95% interval of {100 * self.low:.1f} to "
            f"{100 * self.high:.1f}, on {self.measured_on}."
        )


class SearchState(BaseModel):
    """auto.json. Choices depend on timings, so they are kept, and not made again."""

    format: Literal[1] = 1
    # Digests of what is learnt from, and of the manifest and the sample as they were written.
    data: str = ""
    manifest: str = ""
    sample: str = ""
    # The seconds spent, and the largest completed budget.
    seconds: float = 0
    finished: float = 0
    members: list[Entry] = []
    # A member that was interrupted, and has a checkpoint.
    pending: Entry | None = None
    # The member that was trained again with dev, and for how many steps.
    refitted: dict[str, int] = {}
    # With `--fast`: the last student, finished or not.
    student: Entry | None = None
    headline: Headline | None = None

    @classmethod
    def open(cls, folder: Path) -> "SearchState":
        file = folder / STATE
        if not file.exists():
            if (folder / MANIFEST).exists() or any(folder.glob(f"[!.]*/{RECORD}")):
                raise InputError(
                    f"{folder} holds the results of another manifest. Give another --name."
                )
            return cls()
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValidationError as invalid:
            raise InputError(
                f"{file} is damaged, or from a later runexp. Give another --name, or delete "
                f"{folder}: its models stay in the store."
            ) from invalid

    def save(self, folder: Path, manifest: str | None = None) -> None:
        """With `manifest`, write that too. One that the user has edited is put aside."""
        file = folder / MANIFEST
        if manifest is not None:
            if file.exists() and digest_path(file) != self.manifest:
                aside = file.rename(folder / f"edited-{digest_path(file)[:6]}.toml")
                log.warning("%s had been edited, so it is kept as %s.", file, aside.name)
            write_text(file, [manifest])
            self.manifest = digest_path(file)
        write_json(folder / STATE, self.model_dump(mode="json", exclude_none=True))


def as_manifest(name: str, data: Table, entries: Sequence[Entry]) -> Table:
    manifest: Table = {"name": name, "data": data}
    for key, table in (pair for entry in entries for pair in entry.tables.items()):
        section, _, step = key.partition(".")
        manifest.setdefault(section, {})[step] = table
    return manifest


def as_toml(name: str, corpus: str, data: Table, entries: Sequence[Entry]) -> str:
    """The same manifest as a file's text, with a comment on each step."""
    opening = (
        f"Written by `runexp auto` for {corpus}. It is an ordinary manifest: running it reuses "
        "these results, or trains the same models in a new results folder."
    )
    parts = [f"{_comment(opening)}\n{tomlkit.dumps({'name': name})}", _table("data", data)]
    for entry in entries:
        tables = (_table(key, table) for key, table in entry.tables.items())
        parts.append(_comment(entry.comment) + "\n".join(tables))
    return "\n".join(parts)


def _comment(text: str) -> str:
    plain = "".join(character if character.isprintable() else " " for character in text)
    return "".join(f"# {line}\n" for line in textwrap.wrap(plain, 98))


def _table(name: str, table: Table) -> str:
    """Its inner tables are inline, as in the shipped manifests."""
    (inline := tomlkit.inline_table()).update(table)
    return f"[{name}]\n{tomlkit.dumps(dict(inline.items()))}"
