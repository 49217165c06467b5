"""One plugin of each of the four kinds. This module is the entry point, and imports no torch."""

from pydantic import Field

from runexp.api import EncoderSpec, HeadSpec, LossSpec, Options, Spec, StrategySpec, hookimpl


class CnnOptions(Options):
    size: int = Field(64, ge=1)
    """The size of the embeddings and of each layer."""
    buckets: int = Field(4096, ge=2)
    """Words are hashed to this many embeddings."""


class PolyOptions(Options):
    epsilon: float = Field(1.0, ge=-1)
    """The weight of the extra term."""


class NoiseOptions(Options):
    scale: float = Field(0.05, gt=0)
    """The noise's standard deviation."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        EncoderSpec(
            name="hashed_cnn",
            summary="Convolutions over hashed words",
            options=CnnOptions,
            factory="runexp_example.cnn:HashedCnn",
            tokenizer="runexp_example.hashing:Hashing",
        ),
        HeadSpec(
            name="io_tags",
            summary="A label for each position; a run of one label is a span",
            factory="runexp_example.io_tags:IoTags",
            decoder="runexp_example.runs:RunDecoder",
            scores="tags",
            default_loss="cross_entropy",
        ),
        LossSpec(
            name="poly",
            summary="Cross-entropy plus the probability of being wrong",
            options=PolyOptions,
            factory="runexp_example.poly:Poly",
            accepts=("tags", "exclusive_spans"),
        ),
        StrategySpec(
            name="embedding_noise",
            summary="Adds Gaussian noise to the embeddings",
            options=NoiseOptions,
            factory="runexp_example.noise:EmbeddingNoise",
        ),
    ]
