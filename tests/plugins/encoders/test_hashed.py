import pickle

import torch

from runexp.api.components import validate
from runexp.api.registry import installed
from runexp_plugins.encoders import HashedOptions
from runexp_plugins.encoders.hashed import Hashed
from runexp_plugins.encoders.hints import continue_hashed
from runexp_plugins.encoders.ngrams import Ngrams


def rows(tokenizer, *texts):
    return tokenizer.encode(texts)["features"].tolist()


def test_a_new_word_has_only_the_features_that_it_shares_with_known_ones():
    tokenizer = Ngrams.fit(HashedOptions(), [[" penicillin", " dog"]] * 2 + [[" rare"]])
    [[known, alike, rare, new]] = rows(tokenizer, [" penicillin", " ampicillin", " rare", " 猫"])
    assert all(known) and alike[0] == rare[0] == 0 and not any(new)
    # Its shape, three suffixes, and the 4-grams from "icil" to "llin".
    assert len({*known} & {*alike}) == 8


def test_a_pair_has_a_row_for_each_side_whatever_the_padding():
    tokenizer = Ngrams.fit(HashedOptions(pairs=True), ["青川市"] * 2)
    [alone], (padded, other) = rows(tokenizer, "青川市"), rows(tokenizer, "青川市", "市青川路路")
    pairs = [row[2:] for row in alone]
    assert padded[:3] == alone and len({row for both in pairs for row in both} - {0}) == 6
    assert [row[2:] for row in other[1:4]] == [[pairs[0][0], 0], [0, pairs[1][1]], [0, 0]]
    assert rows(pickle.loads(pickle.dumps(tokenizer)), "青川市") == [alone]


def test_words_that_a_pretrained_encoder_finds_alike_start_alike(tmp_path):
    (file := tmp_path / "vectors.txt").write_text("cat 9 1 0\ndog 9 0 1\nelm 1 9 0\noak 0 9 1\n")
    source = {"name": "bilstm", "size": 64, "vectors": str(file)}
    options = validate(HashedOptions, {"size": 2, "start_from": source}, installed())
    torch.manual_seed(0)
    encoder = Hashed.create(options, [words := [" cat", " dog", " elm", " oak"]] * 2)
    vectors = encoder.table.weight[list(map(encoder.tokenizer.row_of, words))]
    assert torch.cdist(vectors, vectors).argsort()[:, 1].tolist() == [1, 0, 3, 2]
    assert abs(vectors.std() - 1) < 1e-4 and not encoder.table.weight[0].any()
    # Fine-tuning it elsewhere must not need that file.
    assert continue_hashed(options, tmp_path).start_from is None
