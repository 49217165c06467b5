"""The light install: `core/light`, which has only what an exported model needs."""

import ast
import configparser
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import runexp
import tiny

ROOT = Path(__file__).parents[1]
LIGHT = tomllib.loads((ROOT / "core/light/pyproject.toml").read_text())["project"]
# The command, where the modules that its first argument lists are not installed.
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
import runexp.cli
runexp.cli.main()
"""


def needed(requirements):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)
            yield from needed(metadata.requires(requirement.name) or ())


@pytest.fixture(scope="module")
def absent():
    """The modules of this installation that the light one lacks."""
    kept = {"runexp", *needed(LIGHT["dependencies"])}
    modules = metadata.packages_distributions().items()
    return [name for name, owners in modules if not kept & set(map(canonicalize_name, owners))]


def command(absent, *arguments, **options):
    line = [sys.executable, "-c", WITHOUT, " ".join(absent), *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


def test_it_agrees_with_the_full_install():
    full = configparser.ConfigParser()
    full.read(ROOT / "setup.cfg")
    extras = LIGHT["optional-dependencies"]
    named = (full["options.extras_require"][name] for name in extras)
    offered = " ".join([full["options"]["install_requires"], *named])
    assert {*LIGHT["dependencies"], *(r for own in extras.values() for r in own)} <= {
        *offered.split()
    }
    points = {"console_scripts": LIGHT["scripts"], **LIGHT["entry-points"]}
    groups = full["options.entry_points"].items()
    assert points == {group: dict(re.findall(r"(\S+) = (\S+)", lines)) for group, lines in groups}
    assert LIGHT["version"] == f"{runexp.__version__}+light"


def test_every_imported_package_is_declared():
    full = configparser.ConfigParser()
    full.read(ROOT / "setup.cfg")
    extras = [lines for name, lines in full["options.extras_require"].items() if name != "dev"]
    offered = " ".join([full["options"]["install_requires"], *extras]).split()
    declared = {canonicalize_name(Requirement(line).name) for line in offered}
    files = [*ROOT.glob("core/runexp/**/*.py"), *ROOT.glob("plugins/runexp_plugins/**/*.py")]
    modules = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "runexp", "runexp_plugins"}
    owners = metadata.packages_distributions()
    assert not {m for m in modules if not declared & set(map(canonicalize_name, owners[m]))}


def test_it_gives_the_stored_spans_and_leaves_nothing_at_home(absent, released, tmp_path):
    file, out = released / "int8/predictions/dev.jsonl", tmp_path / "out.jsonl"
    home = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    done = command(
        absent, "predict", released / "int8", file, "-o", out, env=home | {"HOME": tmp_path}
    )
    assert done.returncode == 0 and "torch" in absent, done.stderr
    found, stored = (
        [(s["start"], s["end"], s["label"]) for r in tiny.read_lines(path) for s in r["spans"]]
        for path in (out, file)
    )
    assert found == stored != [] and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("predict", "spans", "--text", "Bo"), "run `pip install .`"),
        (("serve", "onnx"), 'the extra "serve"'),
        (("predict", "int8", "--text", "Bo"), "pip install tokenizers"),
    ],
)
def test_a_missing_package_is_named(absent, released, arguments, words):
    done = command([*absent, *["tokenizers"] * ("int8" in arguments)], *arguments, cwd=released)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_it_links_a_misspelt_name(absent, tmp_path):
    span = '{"start": 0, "end": 6, "label": "city"}'
    (tmp_path / "in.jsonl").write_text(f'{{"text": "Oakbey", "spans": [{span}]}}\n')
    (tmp_path / "towns.csv").write_text("id,name\n007,Oakby\n8,Port Elm\n")
    done = command(absent, "link", "in.jsonl", "--table=towns.csv", "-o", "out.jsonl", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert '"link": "007"' in (tmp_path / "out.jsonl").read_text()
