"""Resolving and downloading a published ELECTRA generator, without torch."""

from runexp.api import checkpoint
from runexp_plugins.encoders.configs import revision
from runexp_plugins.objectives import ElectraOptions


def generator_revision(options: ElectraOptions) -> str:
    return revision(options.generator)


def prepare_generator(options: ElectraOptions) -> None:
    if options.generator is not None:
        checkpoint(options.generator, "weights")
