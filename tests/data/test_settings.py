from functools import partial
from pathlib import Path

import pytest
from pydantic import ValidationError

from runexp.data.settings import DataSettings
from runexp.paths import Written


def test_the_sample_is_the_default_only_when_nothing_is_given():
    assert DataSettings().corpus == DataSettings(size=5).corpus == "sample-addresses"
    assert DataSettings(train="a").corpus is None


def test_paths_are_relative_to_the_manifest_and_names_are_not_paths(tmp_path):
    here = partial(Written.within, tmp_path)
    table = {"corpus": here("./ncap"), "train": [here("a"), here("b")], "dev": here("c")}
    settings = DataSettings.model_validate(table)
    assert settings.corpus == str(tmp_path / "ncap")
    assert (settings.train, settings.dev) == ((tmp_path / "a", tmp_path / "b"), (tmp_path / "c",))
    assert DataSettings.model_validate_json(settings.model_dump_json()) == settings
    assert DataSettings.model_validate({"corpus": here("ncap")}).corpus == "ncap"
    assert DataSettings(corpus="mine").corpus == str(Path.cwd() / "mine")


@pytest.mark.parametrize("table", [{"trian": "a"}, {"train": 3}, {"size": 0}, {"corpus": ""}])
def test_a_wrong_key_or_value_is_named(table):
    with pytest.raises(ValidationError) as caught:
        DataSettings.model_validate(table)
    assert [error["loc"] for error in caught.value.errors()] == [tuple(table)]
