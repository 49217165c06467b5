"""Finding a published ELECTRA generator, without torch."""

from runexp_plugins.encoders.hub import checkpoint, revision
from runexp_plugins.objectives import ElectraOptions


def generator_revision(options: ElectraOptions) -> str:
    return revision(options.generator)


def prepare_generator(options: ElectraOptions) -> None:
    if options.generator is not None:
        checkpoint(options.generator, vocabulary=False)
