import runpy
from pathlib import Path

SURFACE = runpy.run_path(str(Path(__file__).with_name("surface.py")))


def test_the_public_surface_is_the_listed_one():
    listed = SURFACE["LIST"].read_text(encoding="utf-8").splitlines()
    assert list(SURFACE["lines"]()) == listed, (
        "Run tests/promises/surface.py. If a name that the released docs show is gone, "
        "give the upgrade step in CHANGELOG.md."
    )
