"""A model whose files were lost or changed is refused, however it is used."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import runexp
from runexp import InputError
from runexp.api.registry import Registry
from runexp.models.folder import copy_model

STORED = Path(__file__).parents[1] / "promises/stored"
REFUSAL = "damaged or incomplete"
DAMAGES = {
    "missing": lambda file: file.unlink(),
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "zeroed": lambda file: file.write_bytes(file.read_bytes()[:-8] + bytes(7) + b"\1"),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory, released, rules):
    """Folders of each kind, by the format that they were saved in. Tests must not change them."""
    root = tmp_path_factory.mktemp("saved")
    with tarfile.open(STORED / "result2-model2-checkpoint1.tar.xz") as archive:
        archive.extractall(root, filter="data")
    folders = {("today", "rules"): root / "rules"}
    copy_model(runexp.load(rules).path, root / "rules", Registry())
    for step in ("words", "spans", "tags", "vote", "onnx"):
        folders["1", step] = released / step / "model"
        folders["2", step] = root / "results/old" / step / "model"
        folders["today", step] = root / step
        copy_model(folders["2", step], root / step, Registry())
    return folders


def damaged_copies(source, target, damage):
    """`target`, with each of its files damaged in turn."""
    shutil.copytree(source, target)
    files = [f for f in sorted(target.rglob("*")) if f.is_file() and f.name != "README.md"]
    assert len(files) > 1
    for file in files:
        content = file.read_bytes()
        DAMAGES[damage](file)
        yield file.relative_to(target).as_posix()
        file.write_bytes(content)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    ("version", "step"),
    [("2", "vote"), ("2", "onnx")]
    + [("today", step) for step in ("words", "spans", "tags", "vote", "onnx", "rules")],
)
def test_damage_to_any_file_is_refused(saved, tmp_path, version, step, damage):
    for _ in damaged_copies(saved[version, step], tmp_path / "copy", damage):
        with pytest.raises(InputError, match=REFUSAL):
            runexp.load(tmp_path / "copy")


@pytest.mark.parametrize("damage", ["missing", "cut"])
@pytest.mark.parametrize("step", ["vote", "onnx"])
def test_a_model_without_digests_is_refused_too(saved, tmp_path, step, damage):
    for name in damaged_copies(saved["1", step], tmp_path / "copy", damage):
        if (step, name, damage) == ("onnx", "members/0/config.json", "missing"):
            continue  # An export never reads it.
        with pytest.raises(InputError, match=REFUSAL):
            runexp.load(tmp_path / "copy")


def test_a_vote_with_another_member_is_refused(saved, tmp_path):
    vote = shutil.copytree(saved["today", "vote"], tmp_path / "vote")
    shutil.rmtree(vote / "members/1")
    shutil.copytree(vote / "members/0", vote / "members/1")
    with pytest.raises(InputError, match=f"{REFUSAL}: members/1/"):
        runexp.load(vote)


@pytest.mark.parametrize(
    "steps",
    [
        '[models.m]\nfrom = "copy"\n[runs.a]\ninit = "m"',
        '[models.m]\nfrom = "copy"\n[runs.a]\nstrategies = [{ name = "distill", teacher = "m" }]',
        '[models.m]\nfrom = "copy"\n[runs.a]\n[ensembles.v]\nmembers = ["a", "m"]',
        '[runs.a]\nencoder.model = "./copy"',
    ],
    ids=["init", "teacher", "member", "encoder"],
)
@pytest.mark.parametrize(
    ("version", "file", "damage"),
    [("today", "model.safetensors", "zeroed"), ("1", "tokenizer_config.json", "missing")],
)
def test_a_manifest_refuses_it_before_training(
    saved, project, launches, steps, version, file, damage
):
    DAMAGES[damage](shutil.copytree(saved[version, "spans"], project.root / "copy") / file)
    with pytest.raises(InputError, match=f"{REFUSAL}: {file}"):
        project.write(steps).run()
    assert launches == []


def test_files_that_users_add_do_not_count_and_are_not_copied(saved, tmp_path):
    vote = shutil.copytree(saved["today", "vote"], tmp_path / "vote")
    for name in ("README.md", "members/0/README.md", ".gitattributes", ".git/HEAD", "LICENSE"):
        (vote / name).parent.mkdir(exist_ok=True)
        (vote / name).write_text("mine")
    texts = ["Bo saw Oakby"]
    assert runexp.load(vote).predict(texts) == runexp.load(saved["2", "vote"]).predict(texts)
    copy_model(vote, tmp_path / "copy", Registry())
    before, after = (
        json.loads((f / "runexp.json").read_bytes()) for f in (vote, tmp_path / "copy")
    )
    assert after["files"] == before["files"]


def test_a_published_tagger_with_cut_weights_is_refused(tiny_tagger, tmp_path):
    DAMAGES["cut"](shutil.copytree(tiny_tagger, tmp_path / "copy") / "model.safetensors")
    with pytest.raises(InputError, match=REFUSAL):
        runexp.load(tmp_path / "copy")
