"""The model card of an exported folder."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runexp import __version__
from runexp.api.components import walk
from runexp.api.registry import Registry
from runexp.atomic import write_text
from runexp.models.description import Description
from runexp.models.folder import leaves, metadata, read_description
from runexp.models.integrity import CARD, DESCRIPTION
from runexp.models.neural import SingleModel
from runexp.models.rules import RuleModel
from runexp.reporting.layout import escape_markdown
from runexp.text.windows import OVERLAP, PROMPT

USAGE = """It needs no torch. In a clone of runexp:

    pip install ./core/light

Then give this folder's path, or its name on the hub:

```python
import runexp

for example in runexp.load("THIS_FOLDER").predict(["A text"]):
    print(example.spans)
```

A span's `start` and `end` count Unicode code points, and `end` is exclusive."""
POSITIONS = {
    "characters": "A position is one Unicode code point of the text, spaces included.",
    "words": "A position is a run of letters, digits and accents, or any other visible character. "
    "Each Chinese or Japanese character is one too. Spaces are not positions.",
}


def write_card(
    folder: Path,
    registry: Registry,
    metrics: Mapping[str, Any],
    comparison: Mapping[str, Any],
    corpus: Mapping[str, Any],
) -> None:
    models, labels = list(leaves(folder, registry)), metadata(folder, registry)["labels"]
    networks = [model for model in models if isinstance(model, SingleModel)]
    kind = "A vote of: " if len(models) > 1 else "Model: "
    has_classes = any(network.task == "classes" for network in networks)
    job = "Text classifier" if has_classes else "Span extractor"
    runtime = f" in {'int8' if comparison['int8'] else 'fp32'} ONNX" if networks else ""
    paragraphs = [
        _front_matter(networks, has_classes),
        f"# {job}{runtime}",
        f"Exported by runexp {__version__}. {kind}{'; '.join(map(_architecture, models))}.",
        f"Labels: {escape_markdown(', '.join(labels))}.",
        *(line for network in networks[:1] for line in _schema(network)),
        USAGE,
        "## Scores",
        *_training_data(corpus),
        *(
            f"On {escape_markdown(split)}: precision {100 * score['precision']:.2f}, "
            f"recall {100 * score['recall']:.2f}, F1 {100 * score['f1']:.2f}."
            for split, score in metrics.items()
        ),
        compare(comparison),
        *_graphs(folder, Path(), registry),
    ]
    write_text(folder / CARD, ["\n\n".join(paragraphs), "\n"])


def _front_matter(networks: Sequence[SingleModel], has_classes: bool) -> str:
    """The metadata for the Hugging Face hub. Values are written as JSON, which is valid YAML."""
    origins = (value for n in networks for key, value in walk(n.encoder) if key[-1:] == ("model",))
    fields = {
        "library_name": "runexp",
        "pipeline_tag": "text-classification" if has_classes else "token-classification",
        "tags": ["runexp", *["onnx"] * bool(networks)],
        "base_model": sorted({name.partition("@")[0] for name in origins if isinstance(name, str)}),
    }
    lines = (f"{key}: {json.dumps(value)}" for key, value in fields.items() if value)
    return "\n".join(["---", *lines, "---"])


def _graphs(root: Path, place: Path, registry: Registry) -> Iterator[str]:
    """What a program needs to know in order to run each graph without runexp."""
    model = read_description(root / place, registry)
    for member in model.member_folders(place):
        yield from _graphs(root, member, registry)
    if isinstance(model, SingleModel):
        yield from _graph(model, root, place)


def _graph(model: SingleModel, root: Path, place: Path) -> Iterator[str]:
    import onnx

    from runexp.models.onnx_runtime import GRAPH, MASK

    graph = onnx.load(root / place / GRAPH, load_external_data=False).graph
    tokenizer = model.encoder.load_tokenizer(root / place)
    meanings = {MASK: "Which positions are not padding", PROMPT: "Which positions are the prompt"}
    meanings |= getattr(tokenizer, "meanings", {})
    rows = ["| | Name | Type | Axes | Meaning |", "|---|---|---|---|---|"]
    for role, values in (("Input", graph.input), ("Output", graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            kind = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            axes = ", ".join(axis.dim_param or str(axis.dim_value) for axis in tensor.shape.dim)
            meaning = meanings.get(value.name, "")
            rows.append(f"| {role} | `{value.name}` | {kind} | `{axes}` | {meaning} |")
    yield f"## The graph `{(place / GRAPH).as_posix()}`"
    yield "\n".join(rows)
    yield model.decoder().explain_scores()
    numbered = ", ".join(f"{index} is {label}" for index, label in enumerate(model.labels))
    yield f"Of the labels, {escape_markdown(numbered)}."
    folded = ["Unicode forms"] * model.fold_unicode + ["letter case"] * model.fold_case
    rules = ", ".join([*folded, *model.normalise])
    changes = f" The text is first normalised: {rules}."
    yield (
        f"{POSITIONS[model.positions]}{changes if rules else ''} A long text is cut into "
        f"windows that overlap by {OVERLAP:.0%}. `{DESCRIPTION}` has their length, and any "
        "calibration of the scores, which is applied after decoding."
    )


def compare(comparison: Mapping[str, Any]) -> str:
    """A table that compares torch with the export, in Markdown that reads well as text."""
    if comparison.get("rules"):
        return "Rules need no conversion, so it is a copy."
    lines = [
        f"The export gives torch's spans for {comparison['same_records']:,} of "
        f"{comparison['records']:,} records of {escape_markdown(comparison['split'])}. "
        "Speed is from one pass, on the CPU that exported it.",
        "",
        "| runtime |     F1 |       MB |  texts/s |",
        "| ------- | -----: | -------: | -------: |",
    ]
    for runtime in ("torch", "onnx"):
        figures = comparison[runtime]
        f1 = "-" if figures["f1"] is None else f"{100 * figures['f1']:.2f}"
        size, speed = figures["megabytes"], figures["texts_per_second"]
        lines.append(f"| {runtime:7} | {f1:>6} | {size:8.1f} | {speed:8.1f} |")
    return "\n".join(lines)


def _schema(model: SingleModel) -> Iterator[str]:
    if model.asks:
        asks = escape_markdown(json.dumps(model.asks, ensure_ascii=False))
        if model.decoder().reads_prompts:
            yield f"It reads prompts. Without `schema=`, it asks for {asks}."
        else:
            yield f"It looks for these labels, and for these relations of each: {asks}."


def _architecture(model: Description) -> str:
    if isinstance(model, RuleModel):
        return "a lexicon and patterns" if model.patterns else "a lexicon"
    if not isinstance(model, SingleModel):
        return model.runtime
    assert model.head is not None
    checkpoint = getattr(model.encoder.options, "model", None)
    name = checkpoint.name if isinstance(checkpoint, Path) else checkpoint
    origin = f" from {name}" if name else ""
    return escape_markdown(f"a {model.head.name} head on a {model.encoder.name} encoder{origin}")


def _training_data(corpus: Mapping[str, Any]) -> Iterator[str]:
    if not corpus:
        yield "The training data is not known."
        return
    yield _credit("Scored on" if corpus.get("only_scored") else "Trained on", corpus)
    if unknown := corpus.get("unknown"):
        yield escape_markdown(f"The training data of {', '.join(unknown)} is not known.")
    if teachers := corpus.get("teachers"):
        yield escape_markdown(f"It learnt from texts that were labelled by {', '.join(teachers)}.")
    if (agreement := corpus.get("agreement")) is not None:
        yield (
            "No person's labels scored it, so it has no F1. On those texts, its agreement with the "
            f"teacher is {100 * agreement:.2f}."
        )
    for earlier in corpus.get("earlier", ()):
        yield _credit("The steps that it learnt from also used", earlier)


def _credit(opening: str, corpus: Mapping[str, Any]) -> str:
    synthetic = ", which is synthetic" if corpus.get("synthetic") else ""
    limit = f", limited to {corpus['limit']} records a split" if corpus.get("limit") else ""
    credit = f" Data and labels by {corpus['credit']}." if corpus.get("credit") else ""
    return escape_markdown(f"{opening} {corpus['name']}{synthetic}{limit}.{credit}")
