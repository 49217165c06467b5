"""`nlp.add_pipe("runexp", config={"model": ...})`. spaCy imports this for every pipeline."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans, minibatch

import runexp
from runexp.logs import log

if TYPE_CHECKING:
    from runexp import records


class Component:
    """Fills `doc.ents` and `doc.spans[spans_key]`, or for a classifier `doc.cats`."""

    def __init__(
        self,
        model: str | Path,
        spans_key: str,
        load_options: dict[str, Any],
        link_files: Sequence[str | Path] = (),
        link_options: dict[str, Any] | None = None,
    ) -> None:
        """`link_files` are the link table, and then any files of linked examples."""
        self._link_files, self._link_options = list(map(Path, link_files)), link_options or {}
        self._source, self._key, self._load_options = model, spans_key, load_options
        self._has_warned = False

    # Not named `model`: spaCy probes that attribute while it builds a pipeline.
    @cached_property
    def _model(self) -> "runexp.Model":
        """Loaded lazily, since `spacy.load` builds the component before it calls `from_disk`."""
        return self._load()

    def _load(self) -> "runexp.Model":
        if not self._link_files:
            return runexp.load(self._source, **self._load_options)
        linker = runexp.Linker(self._link_files[0], self._link_files[1:], **self._link_options)
        return runexp.load(self._source, link=linker, **self._load_options)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            examples = self._model.predict([doc.text for doc in batch])
            for doc, example in zip(batch, examples, strict=True):
                self._annotate(doc, example)
                yield doc

    def _annotate(self, doc: Doc, example: "records.Example") -> None:
        found, kind = example.spans or (), self._model.predictor.output_kind
        if kind == "classes":
            doc.cats.update(dict.fromkeys(self._model.labels, 0.0))
            doc.cats.update({span.label: span.score or 0 for span in (*example.candidates, *found)})
            return
        entities = doc.spans[self._key] = self._group(doc, [s for s in found if not s.subject])
        if self._link_files:
            entities.attrs["inferred"] = [item._asdict() for item in example.inferred]
            entities.attrs["link_review"] = example.link_review
        if kind == "relations":
            doc.spans[f"{self._key}_relations"] = self._group(doc, [s for s in found if s.subject])
        # As spaCy's own recogniser does, keep the entities that are already set.
        free = (span for span in entities if not any(token.ent_type for token in span))
        doc.set_ents([*doc.ents, *filter_spans(free)])

    def _group(self, doc: Doc, found: Sequence["records.Span"]) -> SpanGroup:
        """Each of the group's `attrs` is a list with an item for each span, as in `spancat`."""
        spans = [self._align_to_tokens(doc, span) for span in found]
        attrs: dict[str, list[Any]] = {
            "scores": [span.score for span in found],
            "offsets": [[span.start, span.end] for span in found],
        }
        if self._link_files:
            attrs["link_names"] = [span.link_name for span in found]
            attrs["link_scores"] = [span.link_score for span in found]
        if subjects := [span.subject for span in found if span.subject]:
            attrs["subjects"] = [[span.start, span.end, span.label] for span in subjects]
        return SpanGroup(doc, spans=spans, attrs=attrs)

    def _align_to_tokens(self, doc: Doc, found: "records.Span") -> Span:
        char_span = partial(doc.char_span, label=found.label, kb_id=found.link or "")
        if span := char_span(found.start, found.end):
            return span
        if not self._has_warned:
            log.warning(
                "%r (%s) does not fit spaCy's tokens. Such spans are widened to whole tokens, and "
                'doc.spans["%s"].attrs["offsets"] has their true edges. This is said once.',
                *(found.text, found.label, self._key),
            )
            self._has_warned = True
        widened = char_span(found.start, found.end, alignment_mode="expand")
        # A span that covers only the space between two tokens is aligned to the earlier one.
        return widened or char_span(found.start - 1, found.end, alignment_mode="expand")

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model and link files into the pipeline's folder, for other machines."""
        from runexp.api.registry import Registry
        from runexp.models.finding import find_model

        folder = find_model(self._source, Registry(map(Path, self._load_options["plugins"])))
        if folder.resolve() != (target := Path(path) / "model").resolve():
            if target.exists():
                shutil.rmtree(target)
            hidden = shutil.ignore_patterns(".*")
            shutil.copytree(folder, target, ignore=hidden, copy_function=shutil.copyfile)
        for file, saved in zip(self._link_files, self._saved_link_files(path), strict=True):
            if file.resolve() != saved:
                saved.parent.mkdir(parents=True, exist_ok=True)
                if file.is_dir():
                    shutil.copytree(file, saved, dirs_exist_ok=True)
                else:
                    shutil.copyfile(file, saved)

    def _saved_link_files(self, path: str | Path) -> list[Path]:
        folder = (Path(path) / "link").resolve()
        return [folder / str(at) / file.name for at, file in enumerate(self._link_files)]

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        self._source = (Path(path) / "model").resolve()
        self._link_files = self._saved_link_files(path)
        self._model = self._load()
        return self


@Language.factory(
    "runexp",
    default_config={
        "spans_key": "runexp",
        "threshold": None,
        "labels": None,
        "device": None,
        "plugins": [],
        "link": None,
        "examples": [],
        "link_options": {},
    },
    assigns=["doc.ents", "doc.spans", "doc.cats", "token.ent_iob", "token.ent_type"],
)
def make_component(
    nlp: Language,
    name: str,
    model: Any,
    spans_key: str,
    threshold: Any,
    labels: Any,
    device: Any,
    plugins: Any,
    link: Any,
    examples: Any,
    link_options: Any,
) -> Component:
    load_options = {"threshold": threshold, "schema": labels, "device": device, "plugins": plugins}
    if link is None and (examples or link_options):
        raise runexp.InputError("`examples` and `link_options` are for linking. Set `link` too.")
    files = [link, *([examples] if isinstance(examples, str) else examples)] if link else []
    return Component(model, spans_key, load_options, files, link_options)
