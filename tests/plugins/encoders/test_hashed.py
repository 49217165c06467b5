import pickle

from runexp_plugins.encoders import HashedOptions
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
