"""A manifest's [data] table."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from runexp.data.known import KNOWN
from runexp.data.normalising import Normalisation
from runexp.data.source import ReadOptions
from runexp.paths import locate

SPLITS = ("train", "dev", "test", "unlabelled")
SAMPLE = "sample-addresses"
CORPUS_NAMES = (SAMPLE, *KNOWN)


class DataSettings(ReadOptions):
    """Where the examples come from. Validation touches no file."""

    corpus: str | None = Field(default=None, min_length=1)
    """A known corpus (sample-addresses, ncap, wnut17), or a folder of files named for splits."""
    train: tuple[Path, ...] = ()
    """The training file or files. Beside `corpus`, they replace its own."""
    dev: tuple[Path, ...] = ()
    """The file or files to choose weights and thresholds on."""
    test: tuple[Path, ...] = ()
    """The file or files to predict, and to score if they are labelled."""
    unlabelled: tuple[Path, ...] = ()
    """A file or files of text to pretrain on."""
    size: int = Field(default=1000, ge=1, le=1_000_000, strict=True)
    """The number of training addresses in the synthetic corpus."""
    normalise: tuple[Normalisation, ...] = ()
    """Show the model "digits" as 0 and "letters" as A. Predictions keep the original text."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_sample(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("corpus") is not None:
            return table
        return table if any(map(table.get, SPLITS)) else {**table, "corpus": SAMPLE}

    @field_validator("corpus", mode="before")
    @classmethod
    def _place_folder(cls, corpus: Any) -> Any:
        if not isinstance(corpus, str | Path) or corpus in ("", *CORPUS_NAMES):
            return corpus
        return str(locate(corpus))

    @field_validator(*SPLITS, mode="before")
    @classmethod
    def _place_files(cls, value: Any) -> list[str]:
        paths = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(path, str | Path) and path for path in paths):
            raise ValueError("give a path, or a list of paths")
        # Strings, since pydantic accepts no Path here when it is validating JSON.
        return [str(locate(path)) for path in paths]
