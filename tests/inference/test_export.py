import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import ModelCard

import runexp
import tiny
from project import LSTM
from runexp.api.components import validate
from runexp.api.int8 import freeze_int8
from runexp.api.nn import Batch
from runexp.api.registry import installed
from runexp.exporting.card import _front_matter
from runexp.exporting.graph import check_graph, probe, write_graph
from runexp.models.onnx_runtime import open_exported
from runexp.steps.run import RunSettings
from runexp.testing import Subject
from runexp.testing.subject import EXAMPLES

TEXTS = ["", "Bo", *(record["text"] for record in tiny.records(30, 7)), "Dee saw Oakby . " * 40]
NEW = {"name": "transformer", "size": 64, "layers": 1, "dropout": 0}
SMALL = {"name": "bilstm", "size": 16, "min_count": 1}


def keys(model, texts=TEXTS):
    return [[span.key for span in example.spans] for example in model.predict(texts)]


@pytest.mark.parametrize(
    "head",
    [
        '"softmax"',
        '"crf"',
        '"pointer"',
        '"biaffine"',
        '{ name = "biaffine", lstm = 16 }',
        '{ name = "global_pointer", max_width = 3 }',
        '{ name = "global_pointer", efficient = true }',
    ],
)
def test_every_head_gives_torchs_spans(project, head):
    project.write(f"[runs.a]\n{LSTM}\nhead = {head}\nepochs = 8\nlearning_rate = 3e-2").run()
    comparison = runexp.export(project.step(), project.root / "out")
    expected = keys(runexp.load(project.step()))
    assert keys(runexp.load(project.root / "out")) == expected and any(expected)
    assert comparison["onnx"]["f1"] == project.read("metrics.json")["dev"]["f1"]
    card = ModelCard.load(project.root / "out" / "README.md")
    assert (card.data.library_name, card.data.pipeline_tag) == ("runexp", "token-classification")
    assert "| `position_mask` | bool | `batch, position` |" in card.text
    assert "| `logits` | float32 | `batch, position, " in card.text
    assert "`logits` is (batch, " in card.text and "0 is LOC, 1 is PER" in card.text


def test_the_card_credits_a_pretrained_model_below_another_encoder():
    encoder = {"name": "bilstm", "below": {"name": "transformer", "model": "org/base@v1"}}
    settings = validate(RunSettings, {"encoder": encoder}, installed())
    assert ModelCard(_front_matter([settings], False) + "\n").data.base_model == ["org/base"]


def exported(network, folder):
    network.save(folder)
    write_graph(network, folder)
    return open_exported(network.description, folder, None).scorer


def test_stacked_and_fused_encoders_export(tmp_path, tiny_bert):
    frozen = {"name": "transformer", "model": tiny_bert, "layers": 1, "frozen": True}
    frozen |= {"trim_vocabulary": True, "pooling": "mean", "own_pieces": True}
    fused = {"name": "fused", "encoders": [SMALL | {"layers": 2}, SMALL | {"below": frozen}]}
    with Subject(encoder=fused).trial() as trial:
        trial.train(3)
        network, scorer = trial.task.model, exported(trial.task.model, tmp_path)
        check_graph(network, scorer)
        trial.train(1)
        with pytest.raises(runexp.RunError, match="gives other scores"):
            check_graph(network, scorer)


def test_an_int8_graph_may_differ_by_what_rounding_explains_and_no_more(monkeypatch):
    # Rounding this coarse moves the scores by a tenth or more, as it can in a new BERT.
    monkeypatch.setattr("runexp.api.int8.LEVELS", 7)
    with Subject(encoder=NEW).trial() as trial:
        network = trial.task.model.eval()
        unrounded = probe(network)
        freeze_int8(network.encoder)
        rounded = probe(network)
    cells = [(a.cells(), b.cells()) for a, b in zip(rounded, unrounded, strict=True)]
    error = max((own - plain).square().mean().sqrt() for own, plain in cells)
    assert all(error > own.square().mean().sqrt() / 10 for own, _ in cells)

    def off_by(gap):
        answers = iter(rounded)
        return lambda windows: ((next(answers).logits + gap).numpy(), None)

    check_graph(network, off_by(error), unrounded)
    with pytest.raises(runexp.RunError, match=r"with 1 position: they lie .* int8 products"):
        check_graph(network, off_by(3 * error), unrounded)
    with pytest.raises(runexp.RunError, match="with 1 position: they lie"):
        check_graph(network, off_by(error))


def test_qat_simulates_what_the_int8_graph_does_whatever_the_batch(tmp_path):
    head = {"name": "softmax", "dropout": 0}
    with Subject(encoder=NEW, head=head, strategy="qat").trial() as trial:
        trial.train(10)
        network = trial.task.model
        windows = [trial.task.windows(example)[0] for example in EXAMPLES]
        batch = Batch.of(windows, (), network.encoder.tokenizer, network.device)
        with torch.no_grad():
            simulated, plain = (
                network.train(mode)(batch.inputs, batch.mask).cells().numpy()
                for mode in (True, False)
            )
        freeze_int8(network.encoder)
        scorer = exported(network, tmp_path)
    real = scorer(windows)[0][batch.mask]
    assert np.median(abs(real - simulated)) < np.median(abs(real - plain)) / 100
    alone = np.concatenate([scorer([window])[0][0] for window in windows])
    assert np.median(abs(real - alone)) < 1e-6
    graph = onnx.load(tmp_path / "model.onnx").graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    products = [weights[n.input[1]] for n in graph.node if n.op_type == "MatMulInteger"]
    assert len(products) == 6 and all(2 * 255 * int(abs(w).max()) < 2**15 for w in products)


@pytest.mark.usefixtures("no_dry_run")
def test_a_manifest_ships_an_int8_vote_that_needs_no_torch(project, launches, cli):
    steps = f'[runs.a]\nepochs = 8\n[runs.b]\n{LSTM}\n[ensembles.v]\nmembers = ["a", "b"]\n'
    project.write(
        f'{steps}weights = [3, 2]\n[exports.e]\nmodel = "v"\nint8 = true\nmax_f1_loss = 5'
    )
    table = project.run().set_index("step")
    row = table.loc["e"]
    assert row.torch_f1 == table.loc["v"].dev_f1 > 0.5 and row.onnx_f1 == row.dev_f1
    assert row.onnx_texts_per_second > 0 and row.torch_megabytes > 0 and row.test_f1 > 0.5
    assert "ONNX texts/s" in cli("table", project.results)[1]
    moved = shutil.move(project.step("e") / "model", project.root / "moved")
    assert f"F1 {100 * row.test_f1:.2f}" in (moved / "README.md").read_text()
    assert not list(moved.rglob("*.safetensors"))
    program = (
        "import sys, json, runexp; texts = json.load(sys.stdin)\n"
        "found = runexp.load(sys.argv[1]).predict(texts)\n"
        "print(json.dumps([[span.key for span in example.spans] for example in found]))\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    stored = tiny.read_lines(project.step("e") / "predictions" / "test.jsonl")
    texts = json.dumps([record["text"] for record in stored]).encode()
    found = json.loads(subprocess.check_output([sys.executable, "-c", program, moved], input=texts))
    assert found == [[[s["start"], s["end"], s["label"]] for s in r["spans"]] for r in stored]
    launches.clear()
    project.run()
    assert not launches


def test_int8_that_loses_too_much_fails_and_the_trained_model_stays(project, monkeypatch):
    def ruin(encoder):
        for parameter in encoder.parameters():
            parameter.data.zero_()

    monkeypatch.setattr("runexp.exporting.graph.freeze_int8", ruin)
    steps = (
        f'[runs.a]\n{LSTM}\nlearning_rate = 3e-2\nepochs = 6\n[exports.e]\nmodel = "a"\nint8 = true'
    )
    with pytest.raises(runexp.RunError, match=r"exports\.e: int8 takes F1 on dev from") as failed:
        project.write(steps).run()
    assert list(failed.value.table.note) == ["fitted on dev", "failed"] and any(
        keys(runexp.load(project.step()))
    )
    with pytest.raises(runexp.RunError, match="int8 takes F1"):
        runexp.export(project.step(), project.root / "out", int8=True)
    with pytest.raises(runexp.RunError, match="against its source model's spans"):
        texts = [{"text": record["text"]} for record in tiny.records(9)]
        runexp.export(project.step(), project.root / "out", int8=True, check=texts)
    assert not list(project.root.glob("*out*"))


LOOPING = """
import torch
from runexp.api import HeadSpec, hookimpl
from runexp.api.nn import Scores
from runexp_plugins.heads import HeadOptions
from runexp_plugins.heads.tagging import Softmax

class Looping(Softmax):
    def forward(self, vectors, mask):
        rows = [self.emit(vectors[:, i]) for i in range(int(mask.shape[1]))]
        return Scores("tags", torch.stack(rows, 1), mask)

@hookimpl
def runexp_plugins():
    decoder = "runexp_plugins.heads.tag_decoding:TagDecoder"
    return [HeadSpec(name="looping", summary="", options=HeadOptions, factory=Looping,
                     decoder=decoder, scores="tags", default_loss="cross_entropy")]
"""


def test_a_head_that_exports_wrongly_fails_before_training(project, launches):
    (project.root / "looping.py").write_text(LOOPING)
    steps = f'[runs.a]\n{LSTM}\nhead = "looping"\n[exports.e]\nmodel = "a"'
    with pytest.raises(runexp.RunError, match=r"exports\.e: .*torch cannot export"):
        project.write(steps, top='plugins = ["looping.py"]').run()
    assert launches == []


def test_the_command_verifies_with_what_it_has(project, cli, monkeypatch):
    project.write(f'[runs.a]\n{LSTM}\nhead = "softmax"').run()
    out = project.root / "out"
    monkeypatch.setattr("runexp.exporting.graph.ONE_FILE_BYTES", 0)
    check = ("--check", project.corpus / "test.jsonl")
    status, report, _ = cli("export", project.step(), "-o", out, *check)
    assert status == 0 and "9 of 9 records of test.jsonl" in report
    assert (out / "model.onnx.data").exists()
    assert "not an empty folder" in cli("export", project.step(), "-o", out)[2]
    assert "already an export" in cli("export", out, "-o", project.root / "again")[2]
    shutil.rmtree(project.corpus)
    blind = ("-o", project.root / "blind", "--int8", "--max-f1-loss", 100)
    status, report, notes = cli("export", project.step(), *blind)
    assert status == 0 and "of 11 records of dev" in report and "labels cannot be used" in notes
    (out / "model.onnx").write_bytes(b"cut short")
    status, _, notes = cli("predict", out, "--text", "Bo")
    assert status == 2 and "damaged" in notes


def test_the_check_file_is_relabelled_and_the_card_credits_every_corpus(project, cli):
    tiny.save_corpus(project.root / "extra")
    first = f'[runs.first]\n{LSTM}\nhead = "softmax"\nlearning_rate = 3e-2\ndata.corpus = "extra"'
    rename = 'data.rename = { PER = "who", LOC = "where" }'
    project.write(f'{first}\n[runs.a]\ninit = "first"\nepochs = 6\n{rename}').run()
    out, test = project.root / "out", project.corpus / "test.jsonl"
    mixed = tiny.write_lines(project.root / "mixed.jsonl", [*tiny.records(2), {"text": "Bo"}])
    status, _, notes = cli("export", project.step(), "-o", out, "--int8", "--check", mixed)
    assert status == 2 and "mixed.jsonl:3" in notes
    found = runexp.export(project.step(), out, check=test)["onnx"]["f1"]
    assert found == project.read("metrics.json")["test"]["f1"] > 0
    assert "also used extra" in (out / "README.md").read_text()
