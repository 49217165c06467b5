import pytest

from runexp import InputError
from runexp.api.registry import Registry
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


def test_two_plugins_of_one_name_name_both_packages(install):
    install("rival", PLUGIN.format(name="cross_entropy"))
    with pytest.raises(InputError, match="both rival and runexp"):
        Registry().get("loss", "cross_entropy")


@pytest.mark.parametrize("name", ["brat", "parquet", "pubtator", "xlsx", "xml"])
def test_a_format_that_release_1_lacked_gives_way_to_a_packages_own(install, name):
    source = PLUGIN.replace("LossSpec", "FormatSpec").replace(', accepts=("tags",)', "")
    install("earlier", source.format(name=name))
    registry = Registry()
    assert registry.get("format", name).package == "earlier" and not registry.faults()


@pytest.mark.parametrize("source", ["", PLUGIN.replace("runexp_plugins", "runexp_plugin")])
def test_a_module_without_the_hook_is_a_fault(install, source):
    install("hookless", source)
    assert list(Registry().failures) == ["hookless:losses"]


@pytest.mark.parametrize("joint", ":.")
def test_a_factorys_module_is_part_of_a_plugins_source(install, tmp_path, joint):
    install("lazy", PLUGIN.format(name="mine").replace("nowhere:", f"elsewhere{joint}"))
    (tmp_path / "elsewhere.py").write_text("Loss = 1")
    assert tmp_path / "elsewhere.py" in source_files(Registry().get("loss", "mine"))[0]
