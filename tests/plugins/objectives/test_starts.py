import pytest
import torch
import transformers

import tiny
from runexp.api.nn import Batch
from runexp.testing import Subject
from runexp.testing.subject import EXAMPLES
from runexp_plugins.objectives.masking import choose_masks


@pytest.mark.parametrize("objective", ["mlm", "electra"])
def test_pretraining_from_nothing_on_anonymised_ids(project, objective):
    texts = [" ".join(str(100 + (start + i) % 9) for i in range(6)) for start in range(60)]
    tiny.write_lines(project.root / "ids" / "unlabelled.jsonl", [{"text": text} for text in texts])
    encoder = '{ name = "transformer", size = 64, layers = 1 }'
    steps = f'[pretrain.p]\nobjective = "{objective}"\nencoder = {encoder}\nsteps = 4'
    project.write(steps).run(data=project.root / "ids")
    folder = project.step("p") / "model"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert tokenizer.tokenize("104 108 109") == ["104", "108", "[UNK]"] and len(tokenizer) == 14
    model, report = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
    assert all("pooler" in key for key in report["missing_keys"])
    assert model(**tokenizer("104 105", return_tensors="pt"))[0].shape == (1, 4, 64)
    assert project.read("metrics.json", "p")["pretraining"]


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("BertForMaskedLM", {}),
        ("RobertaForMaskedLM", {"pad_token_id": 0}),
        ("DistilBertForMaskedLM", {}),
    ],
)
def test_mlm_continues_from_the_checkpoints_own_head(tmp_path, monkeypatch, architecture, settings):
    monkeypatch.setattr("runexp_plugins.objectives.mlm.HIDDEN_SHARE", 1)
    folder = tiny.save_model(tmp_path, architecture, initializer_range=0.3, **settings)
    with Subject(
        objective="mlm", encoder={"name": "transformer", "model": folder}
    ).trial() as trial:
        task = trial.task
        batch = Batch.of(
            task.windows(EXAMPLES[2]), [(1,)], task.encoder.tokenizer, torch.device("cpu")
        )
        found = task.model.eval()(batch).tallies
    ids, chosen = batch.inputs["ids"], choose_masks(batch, task.encoder, 0.15).columns
    labels, shown = torch.full_like(ids, -100), ids.clone()
    labels[0, chosen], shown[0, chosen] = ids[0, chosen], tiny.VOCABULARY.index("[MASK]")
    expected = transformers.AutoModelForMaskedLM.from_pretrained(folder)(shown, labels=labels).loss
    torch.testing.assert_close(found["loss"] / found["masked"], expected)
