"""`runexp.json`, which holds a model's settings. Each kind of model extends `Description`."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from runexp.api.components import Component, walk
from runexp.api.specs import Options
from runexp.atomic import write_json
from runexp.data.relabelling import Relabelling
from runexp.models.base import Predictor
from runexp.models.integrity import DESCRIPTION, FORMAT, digest_model


class Description(Options):
    """A subclass adds its settings, and gives `runtime` a default that names its kind."""

    # Applied to the spans after prediction.
    rename: dict[str, str] = Field(default_factory=dict)
    drop: tuple[str, ...] = ()
    runtime: str
    # Whether it was trained on documents: see `io.documents.are_documents`. None if not known.
    documents: bool | None = None

    @property
    def relabelling(self) -> Relabelling:
        return Relabelling(self.rename, self.drop)

    def member_folders(self, folder: Path) -> list[Path]:
        """The folders of the models that this one is made of."""
        return []

    def open(self, folder: Path, members: Sequence[Predictor]) -> Predictor:
        """The predictor for the model in `folder`, given those for its `member_folders`."""
        raise NotImplementedError


def write_description(folder: Path, model: Description) -> None:
    """Call this after saving the model's other files and members, as it records their digests."""
    used = [value.plugin for _, value in walk(model) if isinstance(value, Component)]
    plugins = [
        {"kind": plugin.spec.kind, "name": plugin.spec.name, "package": Path(plugin.package).name}
        for plugin in used
    ]
    content = {"format": FORMAT, **model.model_dump(mode="json"), "plugins": plugins}
    write_json(folder / DESCRIPTION, content | {"files": digest_model(folder)})
