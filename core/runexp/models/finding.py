"""Resolving a model's path, or its name on the Hugging Face hub, to a local folder."""

from pathlib import Path

from runexp import hub
from runexp.api.registry import Registry
from runexp.errors import InputError, RunError
from runexp.models.folder import describe_published
from runexp.models.integrity import DESCRIPTION

# Where the description is in a model's folder, and in a step's.
_PLACES = (DESCRIPTION, f"model/{DESCRIPTION}")


def find_model(model: str | Path, registry: Registry, *, whole: bool = True) -> Path:
    """The folder of a step, an export or a Hugging Face token classifier, local or on the hub.

    With `whole=False`, only a token classifier's config is downloaded, and not its weights.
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
    """True for `owner/name`, unless `owner` is a local folder, as in a mistyped `results/x`."""
    name = Path(path.as_posix().partition("@")[0])
    return len(name.parts) == 2 and not name.anchor and not Path(name.parts[0]).exists()


def _from_hub(name: str) -> Path:
    try:
        cached = (hub.cached(name, file) for file in (*_PLACES, hub.CONFIG))
        folder = next(filter(None, cached), None) or hub.download(name, [*_PLACES, hub.CONFIG])
        if any((folder / place).is_file() for place in _PLACES):
            return hub.download(str(hub.name_of(folder)), ["*"])
    except RunError as error:
        # The name may be a mistyped path, so this counts as wrong input.
        raise InputError(str(error)) from error
    return folder
