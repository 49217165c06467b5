"""`runexp export`: exporting a model that is already trained."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from runexp.api.registry import Registry
from runexp.atomic import sibling, write_json
from runexp.data.corpus import load_corpus
from runexp.data.relabelling import relabel
from runexp.data.settings import DataSettings
from runexp.datasets.addresses import generate
from runexp.errors import InputError
from runexp.evaluation.alignment import require_labelled
from runexp.evaluation.results import RECORD, read_record, read_result
from runexp.evaluation.scoring import score
from runexp.exporting import MAX_F1_LOSS, VERIFYING_RECORDS
from runexp.exporting.card import write_card
from runexp.exporting.converting import export_model
from runexp.io.files import read_examples
from runexp.io.memory import Arguments
from runexp.io.native import read_native
from runexp.io.options import ReadOptions, read_options
from runexp.logs import log, show_notes
from runexp.models.finding import find_model
from runexp.prediction.arguments import model_path
from runexp.prediction.model import Model, load
from runexp.records import Example, is_labelled, labels_of
from runexp.redaction.fitting import FITTED, fit_on_step, step_of


def export(
    model: str | Path | Model,
    output: str | Path,
    *,
    int8: bool = False,
    check: Any = None,
    max_f1_loss: float = MAX_F1_LOSS,
    plugins: Iterable[str | Path] = (),
    options: ReadOptions | Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write a run or an ensemble as a verified ONNX folder. Return its comparison with torch.

    They are compared on `check` (a file, DataFrame or list of records), or else on the dev split
    of the model's step. `options` has the keys of [data] that say how `check` is read.
    """
    show_notes()
    if isinstance(model, Model):
        plugins = [*plugins, *(file.path for file in model.plugin_files)]
    output, registry = Path(output), Registry(map(Path, plugins))
    source = find_model(model_path(model), registry)
    if not max_f1_loss >= 0:
        raise InputError(f"the allowed loss of F1 is {max_f1_loss}. Give 0 or more points.")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} exists and is not an empty folder. Name another output.")
    if source.resolve() in output.resolve().parents:
        raise InputError(f"{output} is inside the model's own folder. Name another output.")
    step = source.resolve().parent
    record = read_record(step) if (step / RECORD).is_file() else {}
    if check is None:
        split, examples = _dev_split(step, record, registry)
    else:
        with Arguments() as arguments:
            file = arguments.file(check, "check")
            examples = list(read_examples(file, registry.formats(), read_options(options)))
            split, examples = file.name, _relabel_as_trained(file, examples, record)
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    draft, corpus = sibling(output), record.get("corpus", {})
    if "teachers" in corpus:
        corpus |= {"agreement": read_result(step).agreement}
    try:
        predicted, comparison = export_model(
            source, draft, registry, split, examples, int8=int8, max_f1_loss=max_f1_loss
        )
        trained_on_it = check is None and record.get("settings", {}).get("refit")
        is_scored = is_labelled(examples) and not trained_on_it
        scores = {split: score(examples, predicted).to_json()} if is_scored else {}
        if step_of(source.resolve()):
            _add_redaction_figures(load(draft, plugins=[f.path for f in registry.files]), step)
        write_card(draft, registry, scores, comparison, corpus)
        if output.exists():
            output.rmdir()
        draft.rename(output)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return comparison


def _add_redaction_figures(model: Model, step: Path) -> None:
    """An export leaves its step behind, and with it the held-out texts that `redact` fits on."""
    if model.predictor.output_kind != "classes" and (fit := fit_on_step(model, step)).exposure:
        write_json(Path(str(model.path), FITTED), fit.model_dump())


def _relabel_as_trained(
    file: Path, examples: list[Example], record: Mapping[str, Any]
) -> list[Example]:
    """Apply the step's `rename` and `drop`, or mismatched labels would hide int8's loss of F1."""
    if not any(example.spans is not None for example in examples):
        return examples
    require_labelled(str(file), examples)
    data, present = record.get("data", {}), labels_of(examples)
    rename = {old: new for old, new in data.get("rename", {}).items() if old in present}
    drop = [label for label in data.get("drop", ()) if label in present]
    return relabel({"check": examples}, rename, drop)["check"]


def _dev_split(
    step: Path, record: Mapping[str, Any], registry: Registry
) -> tuple[str, list[Example]]:
    """A name and examples for the step's dev split, labelled if its files are unchanged."""
    predictions = step / "predictions" / "dev.jsonl"
    if (
        record
        and not predictions.is_file()
        and (raw := predictions.with_stem("unlabelled")).is_file()
    ):
        return raw.stem, [Example(e.id, e.text) for e in read_native(raw)[:VERIFYING_RECORDS]]
    if not record or not predictions.is_file():
        log.warning("there is no dev split, so synthetic text is used. Give your own as --check.")
        return "synthetic text", [Example(e.id, e.text) for e in generate()["dev"]]
    texts = [Example(example.id, example.text) for example in read_native(predictions)]
    try:
        settings = DataSettings.model_validate(record["data"])
        dev = load_corpus(settings, registry.formats(), record["corpus"]["limit"]).splits.get("dev")
        if dev is None or [e.text for e in dev] != [e.text for e in texts]:
            raise InputError("it has changed since the model was trained.")
    except InputError as error:
        log.warning("the dev split's labels cannot be used: %s Give a file as --check.", error)
        return "dev", texts
    return "dev", dev
