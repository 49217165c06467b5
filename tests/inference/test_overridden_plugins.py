"""A saved model loads the plugins that it was saved with, whatever has taken their names since."""

import pytest

import runexp
from runexp import InputError

HEAD = """
from dataclasses import replace
from runexp.api import hookimpl
from runexp_plugins import heads

@hookimpl
def runexp_plugins():
    [spec] = (spec for spec in heads.runexp_plugins() if spec.name == "biaffine")
    return [replace(spec, {changes})]
"""
TEXTS = ["Ada left Port Elm"]


def test_a_model_keeps_its_built_in_plugin(project):
    project.run()
    (file := project.root / "theirs.py").write_text(HEAD.format(changes='factory="nowhere:Head"'))
    expected = runexp.load(project.step()).predict(TEXTS)
    assert runexp.load(project.step(), plugins=[file]).predict(TEXTS) == expected


def test_a_built_in_plugin_does_not_stand_in_for_an_outside_one(project):
    (file := project.root / "theirs.py").write_text(HEAD.format(changes='summary="Theirs"'))
    project.write(top='plugins = ["theirs.py"]').run()
    assert runexp.load(project.step(), plugins=[file]).labels
    with pytest.raises(InputError, match=r'needs the head "biaffine".*theirs\.py'):
        runexp.load(project.step())
