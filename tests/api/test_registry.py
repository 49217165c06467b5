import pytest
from pydantic import Field, create_model

from runexp import InputError
from runexp.api.registry import Registry
from runexp.api.specs import Options, field_help
from runexp.store.plugin_sources import source_files

PLUGIN = """
from runexp.api import LossSpec, hookimpl

@hookimpl
def runexp_plugins():
    return [LossSpec(name="{name}", summary="", factory="nowhere:Loss", accepts=("tags",))]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a package visible as pip would. Every one uses the same entry-point name."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(package, source):
        module = f"{package}_{tmp_path.name}"
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{package}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[runexp]\nlosses = {module}\n")

    return install


def test_a_broken_package_is_named_and_stops_nothing_else(install):
    install("broken", "import no_such_library")
    install("sound", PLUGIN.format(name="mine"))
    registry = Registry()
    assert registry.get("loss", "mine").package == "sound"
    assert registry.get("loss", "cross_entropy").package == "runexp"
    [fault] = registry.faults()
    assert "broken:losses" in fault and "no_such_library" in fault
    with pytest.raises(InputError, match="may belong to broken:losses"):
        registry.get("loss", "theirs")


@pytest.mark.parametrize("name", ["mine", "cross_entropy"])
def test_two_outside_plugins_of_one_name_name_both_packages(install, name):
    install("one", PLUGIN.format(name=name))
    install("other", PLUGIN.format(name=name))
    with pytest.raises(InputError, match=r"both one and other\."):
        Registry().get("loss", name)


@pytest.mark.parametrize("is_local", [False, True])
def test_an_outside_plugin_overrides_a_built_in_one_with_one_note(
    install, tmp_path, caplog, is_local
):
    source, file = PLUGIN.format(name="cross_entropy"), tmp_path / "mine.py"
    file.write_text(source) if is_local else install("theirs", source)
    package = str(file) if is_local else "theirs"
    caplog.set_level("INFO", "runexp")
    registry = Registry([file] if is_local else [])
    assert registry.get("format", "conll").is_built_in and not caplog.messages
    assert registry.get("loss", "cross_entropy").package == package and not registry.faults()
    [note] = caplog.messages
    assert f'"cross_entropy" from {package}' in note


def test_help_comes_from_docstrings_in_any_base_class_or_from_the_field():
    class Base(Options):
        size: int = 1
        """The size."""

    class Mine(Base):
        bare: int = 2
        rate: float = Field(0.5, description="The rate.")

    made = create_model("Made", __base__=Mine, more=(int, 3))
    assert field_help(made) == {"size": "The size.", "bare": "", "rate": "The rate.", "more": ""}


@pytest.mark.parametrize("source", ["", PLUGIN.replace("runexp_plugins", "runexp_plugin")])
def test_a_module_without_the_hook_is_a_fault(install, source):
    install("hookless", source)
    assert list(Registry().failures) == ["hookless:losses"]


@pytest.mark.parametrize("joint", ":.")
def test_a_factorys_module_is_part_of_a_plugins_source(install, tmp_path, joint):
    install("lazy", PLUGIN.format(name="mine").replace("nowhere:", f"elsewhere{joint}"))
    (tmp_path / "elsewhere.py").write_text("Loss = 1")
    assert tmp_path / "elsewhere.py" in source_files(Registry().get("loss", "mine"))[0]
