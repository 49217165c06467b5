"""A manifest's [data] table."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from runexp.datasets.known import KNOWN
from runexp.io.options import ReadOptions
from runexp.paths import locate
from runexp.records import SPLITS
from runexp.text.normalising import Normalisation

SAMPLE = "sample-addresses"
SAMPLE_MESSAGES = "sample-messages"
CORPUS_NAMES = (SAMPLE, SAMPLE_MESSAGES, *KNOWN)


class DataSettings(ReadOptions):
    """Where the examples come from. Validation touches no file."""

    corpus: str | None = Field(default=None, min_length=1)
    """A known corpus, such as sample-addresses or ncap, or a folder of files named for splits."""
    train: tuple[Path, ...] = ()
    """The training file or files. Beside `corpus`, they replace its own."""
    dev: tuple[Path, ...] = ()
    """The file or files to choose weights and thresholds on."""
    test: tuple[Path, ...] = ()
    """The file or files to predict, and to score if they are labelled."""
    unlabelled: tuple[Path, ...] = ()
    """A file or files of text to pretrain on, or for teachers to label."""
    corrections: tuple[Path, ...] = ()
    """Labelled records that replace those with their id and text, or else join train."""
    partial: bool = Field(default=False, strict=True)
    """The given spans are right, and others may be missing."""
    max_dev: int | None = Field(default=None, ge=1, strict=True)
    """Keep a random sample of this many records of the dev split."""
    spare_dev: Literal["unused", "train"] = "unused"
    """Where the records go that `max_dev` leaves out."""
    max_unlabelled: int | None = Field(default=None, ge=1, strict=True)
    """Keep a random sample of this many records of the unlabelled split."""
    size: int = Field(default=1000, ge=1, le=1_000_000, strict=True)
    """The number of training records in a synthetic corpus."""
    rename: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    """New names for labels, in every split, as in { subRoad = "subroad" }."""
    drop: tuple[str, ...] = ()
    """Labels whose spans are left out of every split, spelled as in the files."""
    hold_out: float | None = Field(default=None, ge=0, lt=1)
    """The share of train that becomes the dev split, if there is none. By default, 0.1."""
    hold_out_test: float = Field(default=0, ge=0, lt=1)
    """The share of train that first becomes the test split, if there is none."""
    hold_out_texts: int = Field(default=0, ge=0, strict=True)
    """With no test split, so many unlabelled texts become one, for corrections to label."""
    hold_out_seed: int = Field(default=0, strict=True)
    """Decides the held-out records, the folds and that sample, so that runs share them."""
    normalise: tuple[Normalisation, ...] = ()
    """Show the model "digits" as 0 and "letters" as A. Predictions keep the original text."""
    denoise: bool = Field(default=False, strict=True)
    """In train, give a common mention its usual label where it has a very rare one."""
    drop_leaks: bool = Field(default=False, strict=True)
    """Leave out of train the texts that this step, or one that learns from it, is scored on."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_sample(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("corpus") is not None:
            return table
        return table if any(map(table.get, SPLITS)) else {**table, "corpus": SAMPLE}

    @model_validator(mode="after")
    def _rename_or_drop(self) -> Self:
        if both := sorted(self.rename.keys() & set(self.drop)):
            raise ValueError(f'the label "{both[0]}" is in both rename and drop. Keep it in one')
        return self

    @field_validator("drop", "normalise", mode="before")
    @classmethod
    def _allow_one(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("corpus", mode="before")
    @classmethod
    def _resolve_folder(cls, corpus: Any) -> Any:
        if not isinstance(corpus, str | Path) or corpus in ("", *CORPUS_NAMES):
            return corpus
        return str(locate(corpus))

    @field_validator(*SPLITS, "corrections", mode="before")
    @classmethod
    def _resolve_files(cls, value: Any) -> list[str]:
        paths = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(path, str | Path) and path for path in paths):
            raise ValueError("give a path, or a list of paths")
        # Strings, since pydantic accepts no Path here when it is validating JSON.
        return [str(locate(path)) for path in paths]
