"""Pretraining objectives: learning from text that has no labels."""

from pydantic import Field

from runexp.api import NameOrPath, ObjectiveSpec, Options, Spec, StepFacts, checkpoint, hookimpl
from runexp_plugins.encoders.configs import revision


class MaskingOptions(Options):
    mask_rate: float = Field(0.15, gt=0, lt=1)
    """The share of each text's tokens that are masked; at least one is."""


class ElectraOptions(MaskingOptions):
    generator: NameOrPath | None = None
    """A published generator that matches the encoder. By default, a small new one is trained."""
    generator_size: int = Field(128, ge=8, multiple_of=8)
    """The hidden size of a new generator."""
    generator_layers: int = Field(2, ge=1)
    """The depth of a new generator."""
    discriminator_weight: float = Field(50.0, gt=0)
    """The weight of the discriminator's loss, relative to the generator's."""


def _needs_transformer(options: Options, facts: StepFacts) -> str | None:
    if facts.encoder == "transformer":
        return None
    return f'it pretrains the "transformer" encoder alone, and this step has "{facts.encoder}".'


def _download_generator(options: ElectraOptions) -> None:
    if options.generator is not None:
        checkpoint(options.generator, "weights")


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        ObjectiveSpec(
            name="electra",
            version=1,
            summary="Replaced-token detection, with a small generator that shares the embeddings",
            options=ElectraOptions,
            factory=f"{__name__}.electra:Electra",
            check=_needs_transformer,
            revision=lambda options: revision(options.generator),
            prepare=_download_generator,
        ),
        ObjectiveSpec(
            name="mlm",
            version=1,
            summary="Masked language modelling, with the checkpoint's own head where it has one",
            options=MaskingOptions,
            factory=f"{__name__}.mlm:MaskedLanguageModel",
            check=_needs_transformer,
        ),
    ]
