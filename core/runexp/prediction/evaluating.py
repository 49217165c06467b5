"""`runexp evaluate`: scoring a model on a labelled file."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runexp.api.registry import Registry
from runexp.data.completeness import labelled_rows, mark_unasked_labels
from runexp.data.relabelling import Relabelling
from runexp.evaluation.alignment import require_labelled
from runexp.evaluation.scoring import Score, score, score_links
from runexp.io.files import read_source
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.io.source import Source
from runexp.logs import log, show_notes
from runexp.prediction.arguments import as_model
from runexp.prediction.model import Model
from runexp.records import has_classes, labels_of


def evaluate(
    model: str | Path | Model,
    file: Any,
    *,
    rename: Mapping[str, str] | None = None,
    drop: Collection[str] = (),
    max_length: int | None = None,
    device: str | None = None,
    link: Any = None,
    examples: Any = None,
    plugins: Iterable[str | Path] = (),
    options: ReadOptions | Mapping[str, Any] | None = None,
) -> Score:
    """Score any model on a labelled file, DataFrame or list. `f1_interval` is the 95% interval.

    `rename` and `drop` apply to the gold and to the predictions. `options` has the keys of [data]
    that say how the file is read. With `link`, as for `runexp.load`, links are scored too.
    """
    from runexp.evaluation.significance import f1_interval, record_counts

    show_notes()
    relabelling, files = Relabelling.of(rename, drop), list(map(Path, plugins))
    with Arguments() as arguments:
        source = Source(arguments.file(file, "file"), read_options(options))
        gold = list(read_source(source, Registry(files).formats()))
        source.log_notes()
        gold = labelled_rows(gold, source)
        require_labelled(str(source.path), gold)
        if "blank_rows" in source.findings:
            gold = mark_unasked_labels(gold, str(source.path), [source])
    name = file if isinstance(file, str | Path) else "the gold"
    loaded = as_model(
        model, files, device=device, max_length=max_length, link=link, examples=examples
    )
    relabelling.check({*loaded.labels, *labels_of(gold)}, prefix="--")
    kept = relabelling.kept(gold)
    gold = [relabelling.apply(gold[at]) for at in kept]
    model_labels, gold_labels = set(relabelling.labels(loaded.labels)), set(labels_of(gold))
    for labels, cause, outcome in (
        (gold_labels - model_labels, "the model cannot give", "missed"),
        (model_labels - gold_labels, f"{name} never has", "wrong"),
    ):
        if labels:
            note = "%s %s, so such spans count as %s. See --rename and --drop."
            log.warning(note, cause, ", ".join(sorted(labels)), outcome)
    predicted = list(map(relabelling.apply, loaded.stream(gold)))
    if has_classes(gold) and labels_of(predicted) and not has_classes(predicted):
        log.warning("%s has classes of whole texts, but the model finds spans inside them.", name)
    links = score_links(gold, predicted) if loaded.linker else None
    interval = f1_interval(record_counts(gold, predicted))
    return replace(score(gold, predicted), f1_interval=interval, links=links)
