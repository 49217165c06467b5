import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import runexp

ROOT = Path(__file__).parents[2]
RUN = """
[runs.a]
encoder = "hashed_cnn"
head = "io_tags"
loss = "poly"
strategies = ["embedding_noise"]
epochs = 6
"""


def test_the_example_package_installs_trains_and_passes_its_own_tests(real_project, tmp_path):
    project, site = real_project.write(RUN), tmp_path / "site"
    source = shutil.copytree(ROOT / "plugins" / "example", tmp_path / "example")
    pip = ["pip", "install", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", *pip], check=True, capture_output=True)
    path = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
    listed = json.loads(project.command("plugins", "--json", env=env).stdout)
    kinds = [entry["kind"] for entry in listed if entry["package"] == "runexp-example"]
    assert kinds == ["encoder", "head", "loss", "strategy"]
    done = project.command("mine.toml", env=env)
    assert done.returncode == 0, done.stderr
    assert project.read("metrics.json")["test"]["f1"] == 1
    with pytest.raises(runexp.InputError, match="Install the package runexp-example"):
        runexp.load(project.step())

    assert "would be reused" in project.command("plan", "mine.toml", env=env).stdout
    with (site / "runexp_example" / "hashing.py").open("a") as file:
        file.write("EDITED = True\n")
    plan = project.command("plan", "mine.toml", env=env).stdout
    assert "plugin code changed (encoder hashed_cnn)" in plan

    own = subprocess.run([sys.executable, "-m", "pytest"], cwd=source, env=env, capture_output=True)
    assert own.returncode == 0, own.stdout.decode()


def test_the_guides_local_plugin_trains_and_an_edit_trains_it_again(project, launches):
    guide = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    source = re.search(r"```python\n(# idea\.py\n.*?)```", guide, re.DOTALL)[1]
    file = project.root / "idea.py"
    file.write_text(source)
    project.write('[runs.a]\nloss = "poly"', top='plugins = ["idea.py"]').run()
    project.run()
    file.write_text(source.replace("Field(1.0", "Field(1.00"))
    project.run()
    assert launches == ["a", "a"]
    file.write_text("import no_such_library")
    with pytest.raises(runexp.InputError, match=r"plugins\[0\].*no_such_library"):
        project.run()
