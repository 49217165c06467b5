import json

import pytest

import runexp
import tiny
from project import distance

ENCODER = 'encoder = { name = "bilstm", size = 32, embedding_size = 32 }'
RUN = f"[runs.a]\n{ENCODER}\nhead = 'prompted'\nepochs = 6\nlearning_rate = 2e-2\n"
TEXT = "Dee left Oakby"
DEE, OAKBY = (0, 3, "PER"), (9, 14, "LOC")


def doccano(number, seed):
    """A person who left a place has it as their origin."""
    for record in tiny.records(number, seed):
        entities = [
            {"id": at, "start_offset": s["start"], "end_offset": s["end"], "label": s["label"]}
            for at, s in enumerate(record["spans"])
        ]
        relations = [{"from_id": 0, "to_id": 1, "type": "origin"}] * (" left " in record["text"])
        yield {"text": record["text"], "entities": entities, "relations": relations}


def keys(model, texts, **options):
    return [[span.key for span in e.spans] for e in model.predict(texts, **options)]


@pytest.mark.usefixtures("no_dry_run")
def test_relations_are_learnt_voted_exported_and_asked_by_schema(project, cli):
    for seed, split in enumerate(("train", "dev", "test")):
        tiny.write_lines(project.corpus / f"{split}.jsonl", doccano(30 if seed else 96, seed))
    project.write(f"{RUN}[ensembles.vote]\nmembers = ['a']\n[exports.out]\nmodel = 'vote'").run()
    for step in ("a", "vote", "out"):
        dev = project.read("metrics.json", step)["dev"]
        assert dev["f1"] == 1 and dev["labels"]["origin"]["gold"] > 2
        model = runexp.load(project.step(step))
        origin = (9, 14, "origin", DEE)
        assert keys(model, [TEXT, "Dee saw Oakby", ""]) == [
            [DEE, OAKBY, origin],
            [DEE, (8, 13, "LOC")],
            [],
        ]
        assert keys(model, [TEXT], schema=["LOC"]) == [[OAKBY]]
        assert keys(model, [TEXT], schema={"PER": "origin"}) == [[DEE, origin]]
        # Training never saw this name, which the lower-cased vocabulary reads as it does LOC.
        assert keys(model, [TEXT], schema="loc,LOC") == [[OAKBY, (9, 14, "loc")]]
    assert "schema=" in (project.step("out") / "model" / "README.md").read_text()
    long = ["Dee left Oakby . " * 200]
    assert keys(model, long) == keys(runexp.load(project.step("vote")), long)
    _, printed, _ = cli(
        "predict", project.step(), "--text", TEXT, "--schema", '{"PER": ["origin"]}'
    )
    subject = json.loads(printed)["spans"][1]["subject"]
    assert subject == {"start": 0, "end": 3, "label": "PER", "text": "Dee"}


@pytest.mark.usefixtures("no_dry_run")
def test_uie_files_train_a_transformer_with_qat_into_int8(project):
    for seed, split in enumerate(("train", "dev", "test")):
        lines = [
            {
                "content": record["text"],
                "prompt": prompt,
                "result_list": [
                    {key: span[key] for key in ("start", "end")}
                    for span in record["spans"]
                    if span["label"] == prompt
                ],
            }
            for record in tiny.records(40, seed)
            for prompt in ("PER", "LOC", "price")
        ]
        tiny.write_lines(project.corpus / f"{split}.jsonl", lines)
    head = "{ name = 'prompted', prompts = { PER = 'Bo', LOC = 'Port' } }"
    steps = f"[runs.a]\nhead = {head}\nstrategies = ['qat']\nepochs = 6\n"
    project.write(f"{steps}[exports.out]\nmodel = 'a'\nint8 = true").run()
    assert project.read("metrics.json", "out")["dev"]["f1"] > 0.95


def test_two_processes_give_the_gradient_of_one(real_project, request):
    project = real_project.write(RUN)
    overrides = ("runs.a.head.dropout=0", "runs.a.epochs=2", "runs.a.head.negative_ratio=0.5")
    lines = [record | {"absent_labels": ["x", "y", "z"]} for record in tiny.records(12)]
    tiny.write_lines(project.corpus / "train.jsonl", lines)
    two = project.watch("'fgm'", *overrides, nproc=2)
    request.getfixturevalue("launches")
    one = project.watch("'fgm'", *overrides)
    assert len(two) == 10 and distance(two[0]["gradients"], one[0]["gradients"]) < 1e-5
    assert distance(two[-1]["weights"], one[-1]["weights"]) < 1e-2


def test_what_cannot_be_asked_is_refused(project, launches):
    with pytest.raises(runexp.InputError, match='"LOC" and "PER" both have the prompt'):
        project.write(RUN).run("runs.a.head.prompts.LOC=PER")
    assert not launches
    with pytest.raises(runexp.InputError, match='reads the prompts "per" and "PER" alike'):
        project.run("runs.a.head.prompts.LOC=per")
    project.write().run("runs.a.steps=0")
    with pytest.raises(runexp.InputError, match="needs a head that reads prompts"):
        runexp.load(project.step(), schema="时间,地点")


def test_a_vote_names_the_member_that_reads_no_prompts(project):
    for split in ("train", "dev", "test"):
        tiny.write_lines(project.corpus / f"{split}.jsonl", doccano(20, 0))
    steps = f"{RUN}steps = 0\n[runs.b]\nsteps = 0\n[ensembles.v]\nmembers = ['a', 'b']"
    project.write(steps).run()
    assert project.read("model/runexp.json", "v")["abstains"] == [None, "relations"]
    with pytest.raises(runexp.InputError, match=r"members.1 of the vote: a schema needs"):
        runexp.load(project.step("v"), schema="PER")
