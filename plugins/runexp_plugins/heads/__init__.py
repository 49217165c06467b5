"""Heads: from a vector for each position to scores, and from scores to spans."""

from typing import Annotated

from pydantic import Field, field_validator

from runexp.api import HeadSpec, Options, Spec, hookimpl


class HeadOptions(Options):
    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate for the encoder's output."""


class SoftmaxOptions(HeadOptions):
    tags: tuple[Annotated[str, Field(pattern="^([OX]|[BIES]-.+)$")], ...] = ()
    """A published model's tags, in its order, with X for padding. They are decoded leniently."""


class SpanOptions(HeadOptions):
    max_width: int = Field(64, ge=1)
    """The maximum number of positions in a span."""


class BiaffineOptions(SpanOptions):
    size: int = Field(64, ge=1)
    """The size of the start and end projections."""
    lstm: int = Field(0, ge=0)
    """Add a BiLSTM of this hidden size before the projections. It helps a shallow encoder."""


class GlobalPointerOptions(SpanOptions):
    size: int = Field(64, ge=2, multiple_of=2)
    """The size of the queries and keys."""
    efficient: bool = False
    """One query and key for all labels, with a start and an end score for each label."""
    rotary: bool = True
    """Use rotary position embeddings, which let a score depend on the span's width."""


class LinkerOptions(HeadOptions):
    max_width: int = Field(128, ge=1)
    """The maximum span width, and distance from a subject's start or end to its object's."""
    size: int = Field(64, ge=2, multiple_of=2)
    """The size of the queries and keys."""
    relations: tuple[int, ...] = ()
    """The indices of the labels that are relations. It is always set from the training data."""


class PromptedOptions(SpanOptions):
    size: int = Field(64, ge=1)
    """The size of the projections in which a position is compared with the prompt."""
    prompts: dict[str, str] = Field(default_factory=dict)
    """Each label's prompt, as in { LOC = "place" }. By default, the label's name."""
    negative_ratio: float = Field(5, ge=0)
    """The maximum negative prompts per positive one, sampled for each text and epoch."""

    @field_validator("prompts")
    @classmethod
    def _has_words(cls, prompts: dict[str, str]) -> dict[str, str]:
        for label, words in prompts.items():
            if not words.strip():
                raise ValueError(f'the prompt of "{label}" is empty. Describe it, or leave it out.')
        return prompts


class ClassifyOptions(HeadOptions):
    multi_label: bool | None = None
    """Whether a text may have any number of classes. By default, as in the training data."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        HeadSpec(
            name="biaffine",
            default_for=("nested spans",),
            version=1,
            summary="One class for each span, decoded exactly to the best flat or nested set",
            options=BiaffineOptions,
            factory=f"{__name__}.biaffine:Biaffine",
            decoder=f"{__name__}.span_decoding:ExclusiveSpanDecoder",
            scores="exclusive_spans",
            default_loss="cross_entropy",
        ),
        HeadSpec(
            name="global_pointer",
            version=1,
            summary="Any labels for each span, from queries and keys with rotary positions",
            options=GlobalPointerOptions,
            factory=f"{__name__}.global_pointer:GlobalPointer",
            decoder=f"{__name__}.span_decoding:MultilabelSpanDecoder",
            scores="multilabel_spans",
            default_loss="multilabel_cross_entropy",
        ),
        HeadSpec(
            name="crf",
            default_for=("flat spans",),
            version=1,
            summary="BIOES tags in a linear chain that allows only legal transitions",
            options=HeadOptions,
            factory=f"{__name__}.tagging:Crf",
            decoder=f"{__name__}.tag_decoding:ChainDecoder",
            scores="chain",
            default_loss="crf_nll",
        ),
        HeadSpec(
            name="softmax",
            version=1,
            summary="A BIOES tag for each position, decoded to the best legal sequence",
            options=SoftmaxOptions,
            factory=f"{__name__}.tagging:Softmax",
            decoder=f"{__name__}.lenient_decoding:SoftmaxDecoder",
            published=f"{__name__}.published:describe",
            continued=f"{__name__}.published:continued",
            scores="tags",
            default_loss="cross_entropy",
        ),
        HeadSpec(
            name="pointer",
            version=1,
            summary="A start and an end score for each position and label",
            options=SpanOptions,
            factory=f"{__name__}.pointer:Pointer",
            decoder=f"{__name__}.pointer_decoding:PointerDecoder",
            scores="pointers",
            default_loss="bce",
        ),
        HeadSpec(
            name="linker",
            default_for=("relations",),
            version=1,
            summary="Entities, and the relations between them, in one pass over a text",
            options=LinkerOptions,
            factory=f"{__name__}.linker:Linker",
            decoder=f"{__name__}.link_decoding:LinkDecoder",
            settle=f"{__name__}.link_decoding:settle",
            scores="multilabel_spans",
            default_loss="multilabel_cross_entropy",
        ),
        HeadSpec(
            name="prompted",
            version=1,
            summary="A start and an end score for what a prompt asks for, relations included",
            options=PromptedOptions,
            factory=f"{__name__}.prompted:Prompted",
            decoder=f"{__name__}.prompts:PromptedDecoder",
            settle=f"{__name__}.prompts:check_prompts",
            scores="pointers",
            default_loss="bce",
        ),
        HeadSpec(
            name="classify",
            default_for=("classes",),
            version=1,
            summary="One class, or any number of them, for a text of any length",
            options=ClassifyOptions,
            factory=f"{__name__}.classify:Classify",
            decoder=f"{__name__}.class_decoding:ClassifyDecoder",
            settle=f"{__name__}.class_decoding:settle",
            scores="classes",
            default_loss="cross_entropy",
        ),
    ]
