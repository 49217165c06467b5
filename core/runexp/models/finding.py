"""From what a user calls a model to its folder."""

from pathlib import Path

from runexp import hub
from runexp.api.registry import Registry
from runexp.errors import InputError, RunError
from runexp.models.folder import DESCRIPTION, describe_published

# A model's own folder, or a step's.
_PLACES = (DESCRIPTION, f"model/{DESCRIPTION}")


def find_model(model: str | Path, registry: Registry, *, whole: bool = True) -> Path:
    """The folder of a step, an export or a Hugging Face token classifier, here or on the hub.

    Without `whole`, a token classifier's weights are not downloaded yet.
    """
    path = Path(model)
    folder = _from_hub(path.as_posix()) if _is_hub_name(path) else path
    for file in (folder / place for place in _PLACES):
        if file.is_file():
            return file.parent
    if (folder / hub.CONFIG).is_file():
        describe_published(folder, registry)
        return hub.checkpoint(hub.name_of(folder) or folder, "all" if whole else "config")
    fault = "is not a model: it does not exist"
    if folder.exists():
        fault = f"is not a model, or is damaged or incomplete: it has no {DESCRIPTION}"
    raise InputError(
        f"{model} {fault}. Give a step's folder, such as results/EXPERIMENT/STEP, or a Hugging "
        f"Face token classifier: a folder with its {hub.CONFIG}, or a name such as "
        "dslim/bert-base-NER."
    )


def _is_hub_name(path: Path) -> bool:
    """`owner/name`, unless a folder here has the owner's name, as after a slip in `results/x`."""
    name = Path(path.as_posix().partition("@")[0])
    return len(name.parts) == 2 and not name.anchor and not Path(name.parts[0]).exists()


def _from_hub(name: str) -> Path:
    try:
        known = (hub.cached(name, file) for file in (*_PLACES, hub.CONFIG))
        folder = next(filter(None, known), None) or hub.download(name, [*_PLACES, hub.CONFIG])
        if any((folder / place).is_file() for place in _PLACES):
            return hub.download(str(hub.name_of(folder)), ["*"])
    except RunError as error:
        # It may as well be a mistyped path, which has always been wrong input.
        raise InputError(str(error)) from error
    return folder
