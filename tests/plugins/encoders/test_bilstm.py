import pytest
import torch

import runexp
from runexp import InputError
from runexp.testing import Subject
from runexp_plugins.encoders import BilstmOptions
from runexp_plugins.encoders.bilstm import Bilstm
from runexp_plugins.encoders.vectors import check_vectors

TEXTS = [[" The", " cat"], [" the", " dog", " cat"]]


def test_padding_is_0_and_rare_words_are_1():
    words = Bilstm.create(BilstmOptions(), TEXTS).tokenizer
    assert words.encode([[" THE", " dog", " cat"], [" owl"]])["words"].tolist() == [
        [2, 1, 3],
        [1, 0, 0],
    ]


@pytest.mark.parametrize("header", ["", "\ufeff3 2\r\n"])
def test_word_vectors_fill_the_table(tmp_path, header):
    (tmp_path / "v.txt").write_bytes(f"{header}dog 1 2 \nOwl 3 4\n\u3000 5 6\n".encode())
    below = Bilstm.create(BilstmOptions(vectors=tmp_path / "v.txt"), TEXTS).below
    ids = torch.from_numpy(below.tokenizer.encode([[" dog", " owl", "\u3000"]])["words"])
    assert below.table(ids).tolist() == [[[1, 2], [3, 4], [5, 6]]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a 1 2\nb 1\n", "v.txt:2"),
        (b"a 1 2\nb 1 nan\n", "v.txt:2"),
        (b"2 2\na 1 2\n", "promises 2"),
        (b"1 2\na \xff\xfe\x00", "not binary"),
        (b"", "0 vectors"),
    ],
)
def test_a_broken_vector_file_is_refused(tmp_path, content, words):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=words):
        check_vectors(BilstmOptions(vectors=tmp_path / "v.txt"))


def test_fused_encoders_with_different_tokenizers_and_limits_read_a_long_text(project):
    fused = '{ name = "fused", encoders = [{ name = "transformer", model = MODEL }, "bilstm"] }'
    assert project.write(f"[runs.a]\nencoder = {fused}\nepochs = 6").run().test_f1[0] == 1
    [example] = runexp.load(project.step()).predict(["xylophone " * 40 + "Bo left Oakby"])
    assert "Oakby" in [example.text[span.start : span.end] for span in example.spans]


def test_a_new_bilstm_beside_a_pretrained_encoder_learns_at_the_heads_rate(tiny_bert):
    parts = [{"name": "transformer", "model": tiny_bert}, "bilstm"]
    with Subject(encoder={"name": "fused", "encoders": parts}).trial() as trial:
        rates = {p: g["peak_lr"] for g in trial.loop.optimiser.param_groups for p in g["params"]}
        own = [{rates[p] for p in part.parameters()} for part in trial.task.encoder.parts.values()]
    assert own == [{3e-3}, {1e-2}]
