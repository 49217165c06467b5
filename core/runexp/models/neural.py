"""The description of a neural model: an encoder and a head."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from runexp.api.components import EncoderChoice, HeadChoice
from runexp.api.specs import resolve
from runexp.models.calibration import Calibration
from runexp.models.description import Description
from runexp.models.integrity import DESCRIPTION
from runexp.records import Task
from runexp.text.decoders import Decoder
from runexp.text.normalising import Normalisation
from runexp.text.positions import PositionRule
from runexp.text.windows import TextRule


class SingleModel(Description):
    """An encoder, its head and their preprocessing. `loading` opens it on its runtime."""

    runtime: Literal["torch", "onnx"] = "torch"
    encoder: EncoderChoice
    # None after pretraining, which saves only an encoder.
    head: HeadChoice | None = None
    task: Task | None = None
    labels: tuple[str, ...] = ()
    # The `Schema` that a relation head looks for.
    asks: dict[str, Any] = Field(default_factory=dict)
    nested: bool = False
    positions: PositionRule
    normalise: tuple[Normalisation, ...] = ()
    # Whether it reads a text's plain form: see `text.folding`.
    fold_unicode: bool = False
    fold_case: bool = False
    max_length: int | None = None
    calibration: Calibration | None = None
    # Whether its weights are those of a Hugging Face token classifier.
    published: bool = False

    def is_published(self, folder: Path) -> bool:
        """Whether the folder has Hugging Face's layout, and not runexp's."""
        return self.published and not (folder / DESCRIPTION).exists()

    @property
    def rule(self) -> TextRule:
        return TextRule(self.positions, self.normalise, self.fold_unicode, self.fold_case)

    @property
    def single_label(self) -> bool:
        """Whether it gives each text exactly one class."""
        return self.task == "classes" and not self.nested

    def decoder(self) -> Decoder:
        assert self.head is not None
        decoder = resolve(self.head.spec.decoder)(self.head.options, self.labels, self.nested)
        if self.asks:
            decoder.schema = self.asks
        return decoder
