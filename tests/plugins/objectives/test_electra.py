import re
from pathlib import Path

import pytest
import torch
import transformers

import runexp
import tiny

EXP8 = Path(__file__).parents[3] / "experiments" / "exp8_biaffine_bert_electra.toml"
PRETRAIN = """
[pretrain.p]
objective = { name = "electra", generator_size = 16, generator_layers = 1, mask_rate = 0.3 }
encoder = { name = "transformer", model = MODEL, dropout = 0 }
steps = 60
learning_rate = 3e-3
"""


def test_the_discriminator_beats_a_constant_guess_and_a_run_starts_from_it(project):
    project.write(PRETRAIN + '[runs.a]\ninit = "p"\nlearning_rate = 0').run()
    figures = project.read("metrics.json", "p")["pretraining"]
    assert figures["discriminator_loss"] < 0.9 * figures["constant_guess_loss"]
    before, pretrained, run = (
        transformers.AutoModel.from_pretrained(folder).embeddings.word_embeddings.weight
        for folder in (project.model, project.step("p") / "model", project.step("a") / "model")
    )
    assert torch.equal(run, pretrained) and not torch.equal(before, pretrained)
    with pytest.raises(runexp.InputError, match="no head"):
        runexp.load(project.step("p"))


def test_a_published_generator_is_used_and_must_match(project, tmp_path):
    pair = {"embedding_size": 16, "hidden_size": 16}
    discriminator = tiny.save_model(tmp_path / "d", "ElectraForPreTraining", embedding_size=16)
    generator = tiny.save_model(tmp_path / "g", "ElectraForMaskedLM", **pair)
    model = transformers.ElectraForMaskedLM.from_pretrained(generator)
    with torch.no_grad():
        model.generator_lm_head.bias[tiny.VOCABULARY.index("号")] = 50
    model.save_pretrained(generator)
    given = (f"pretrain.p.objective.generator={generator}", "pretrain.p.steps=1")
    project.write(PRETRAIN).run(*given, f"pretrain.p.encoder.model={discriminator}")
    assert project.read("metrics.json", "p")["pretraining"]["generator_loss"] > 40
    with pytest.raises(runexp.InputError, match="published pair"):
        project.run(*given)


@pytest.mark.parametrize("as_it_is", [False, True])
def test_the_set_that_plan_shows_puts_a_published_electra_in_exp8(project, cli, tmp_path, as_it_is):
    electra = tiny.save_model(
        tmp_path / "electra", "ElectraForPreTraining", embedding_size=16, num_hidden_layers=12
    )
    local = [
        f"{step}.encoder.model={project.model}"
        for step in ("runs.bert", "pretrain.address_electra")
    ]
    _, plan, _ = cli("plan", EXP8, *(f"--set={override}" for override in local))
    assert "not a published ELECTRA" in plan and "(synthetic)" in plan
    shown = [re.sub(r"hfl/\S+", electra.as_posix(), s) for s in re.findall(r"--set (\S+)", plan)]
    overrides = [*local, *shown[: None if as_it_is else -1], "defaults.epochs=1"]
    table = runexp.run(EXP8, overrides=overrides, limit=8, results=project.results)
    assert list(table.step) == ["bert", "electra", "vote"]
    start, member = (
        transformers.AutoModel.from_pretrained(project.results / EXP8.stem / step / "model")
        for step in ("address_electra", "electra")
    )
    assert (member.config.model_type, len(member.encoder.layer)) == ("electra", 12)
    published = transformers.AutoModel.from_pretrained(electra)
    unchanged = torch.equal(start.embeddings_project.weight, published.embeddings_project.weight)
    assert unchanged == as_it_is
