"""The same text, typed another way, gives the same entities."""

import json
import re
import runpy
import shutil
import unicodedata
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runexp
from project import InProcess
from runexp import Example, Span
from runexp.api import Unknown
from runexp.api.nn import Training
from runexp.execution.executor import use_executor
from runexp.text import folding
from runexp.text.edges import tidy_spans
from runexp.text.folding import fold_case
from runexp.text.lines import find_segments
from runexp.text.positions import find_positions
from runexp.text.statistics import TextStatistics, words_of
from runexp.text.windows import TextRule, Windower
from runexp_plugins.encoders.words import Words
from runexp_plugins.strategies import RetypingOptions
from runexp_plugins.strategies.retyping import Retyping

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "robustness.py"
NAMES = ["burger king", "pizza hut", "taco bell", "caf\u00e9 rouge", "joe's diner", "subway"]
OPENINGS = ["find me a", "is there a", "how far is", "take me to", "I had lunch at"]
ENDINGS = ["", " near me", " that is open now", " in town tonight"]
FAMILY, FLAG = "\U0001f468\u200d\U0001f469\u200d\U0001f467", "\U0001f1e9\U0001f1f0"
EMOJI = [FAMILY, FLAG, "\U0001f44d\U0001f3fd", "1\ufe0f\u20e3", "\u2764\ufe0f"]
AWKWARD = [*"ab \u9752\n\u0301\u200b\u00ad\ufb01\uff21\u0130\u1100\u1161\ud800", *EMOJI]


def requests(number, seed=0):
    source = Random(seed)
    for at in range(number):
        opening, name, ending = map(source.choice, (OPENINGS, NAMES, ENDINGS))
        span = Span(len(opening) + 1, len(opening) + 1 + len(name), "place")
        yield Example(str(at), f"{opening} {name}{ending}", (span,))


def records(examples):
    return [
        {
            "text": e.text,
            "spans": [{"start": s.start, "end": s.end, "label": s.label} for s in e.spans],
        }
        for e in examples
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    encoder = {"name": "bilstm", "size": 16, "embedding_size": 16, "spelling": True}
    run = {"encoder": encoder, "head": "softmax", "epochs": 8, "evaluate_every": 8}
    run |= {"learning_rate": 3e-2, "head_learning_rate": 3e-2, "fold_case": True}
    manifest = {"name": "m", "runs": {"a": run}, "ensembles": {"vote": {"members": ["a"]}}}
    data = {"train": records(requests(120)), "dev": records(requests(10, 1))}
    folder = tmp_path_factory.mktemp("typing")
    with use_executor(InProcess()):
        runexp.run(manifest, data=data, results=folder)
    return folder / "m"


def mentions(model, text):
    return [span.text for span in model.predict([text])[0].spans]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("burger king\npizza hut\ntaco bell", NAMES[:3]),
        ("subway\r\n\r\nsubway\r\n", ["subway"] * 2),
        ("find me a burger\nking near me", ["burger\nking"]),
        ("how far is taco\r\n  bell that is open now", ["taco\r\n  bell"]),
        ("take me to cafe\u0301 rouge", ["cafe\u0301 rouge"]),
        ("\ufeffis there a joe\u2019s di\u00adner", ["joe\u2019s di\u00adner"]),
        (
            "take me to \uff53\uff55\uff42\uff57\uff41\uff59",
            ["\uff53\uff55\uff42\uff57\uff41\uff59"],
        ),
        ("TAKE ME TO PIZZA HUT", ["PIZZA HUT"]),
        ("how far is burger king?", ["burger king"]),
    ],
)
@pytest.mark.parametrize("step", ["a", "vote"])
def test_a_model_finds_the_names_however_they_are_typed(results, step, text, expected):
    assert mentions(runexp.load(results / step), text) == expected


@pytest.mark.parametrize("step", ["a", "vote"])
def test_unfamiliar_text_is_flagged_for_review_and_keeps_its_spans(results, step):
    model, odd = runexp.load(results / step), "take me to subway near zorp blick vunt quabble"
    [raw] = model.predictor.predict_batch([Example("0", odd)])
    usual, alone, both = model.predict(["take me to subway", odd, f"take me to subway\n\n{odd}"])
    assert usual.spans[0].score > 0.8 and max(span.score for span in raw.spans) > 0.8
    assert [span.key for span in alone.spans] == [span.key for span in raw.spans]
    assert max(span.score for span in alone.spans) == 0.5 and alone.spans[0].text
    assert [span.score for span in both.spans] == pytest.approx(
        [span.score for span in (*usual.spans, *alone.spans)], abs=1e-4
    )


def test_the_benchmark_keeps_the_mentions_and_scores_each_variant(results, capsys):
    benchmark, examples = runpy.run_path(str(BENCHMARK)), list(requests(25, 2))

    def plain(records):
        found = (e.text[s.start : s.end] for e in records for s in e.spans)
        return [" ".join(unicodedata.normalize("NFKC", text).lower().split()) for text in found]

    for name, variant in benchmark["variants"](examples).items():
        assert plain(variant) == plain(examples)
        assert (
            (variant[0].text != examples[0].text)
            or name in ("clean", "lower", "NFD")
            or "punct" in name
        )
    benchmark["report"](runexp.load(results / "a"), examples)
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert len(rows) == 11 and {row["f1"] for row in rows} == {100}


@pytest.mark.parametrize("positions", ["words", "characters"])
@given(text=st.lists(st.sampled_from(AWKWARD), max_size=12).map("".join))
def test_positions_are_in_order_and_do_not_depend_on_composition(positions, text):
    rule = TextRule(positions, fold_unicode=True, fold_case=True)
    pieces, offsets = rule.split(text)
    edges = [0, *(edge for offset in offsets for edge in offset), len(text)]
    assert edges == sorted(edges) and len(pieces) == len(offsets)
    assert "".join(pieces) == "".join(rule.split(unicodedata.normalize("NFD", text))[0])
    "".join(pieces).encode()


def test_an_accent_a_ligature_and_an_emoji_are_one_character_each():
    pieces, offsets = TextRule("characters", fold_unicode=True).split(
        f"e\u0301\ufb01{FAMILY}\u200bx"
    )
    assert pieces == ["\u00e9", "fi", FAMILY[0], "x"]
    assert offsets == [(0, 2), (2, 3), (3, 8), (9, 10)]


@pytest.mark.parametrize(
    ("text", "is_folded"),
    [
        ("ADA LEFT", True),
        ("Ada Quill Has Left Port Elm", True),
        ("Ada Quill", False),
        ("Ada Quill has Left Port Elm Now", False),
    ],
)
def test_case_is_folded_only_where_it_says_nothing(text, is_folded):
    assert fold_case(text) == (text.lower() if is_folded else text)


def test_a_wrapped_chinese_text_is_read_without_its_line_end_and_documents_keep_theirs():
    lines = [Example(str(n), f"青川市柳岸路{'东西南北'[n % 4]}{n}号") for n in range(20)]
    documents = [Example(e.id, f"{e.text}\n{e.text}") for e in lines]

    def read(train, text):
        windower = Windower(TextRule("characters"), Words([], False), 64, TextStatistics.fit(train))
        return [("".join(w.pieces), w.offsets[-1]) for w in windower.cut(Example("0", text))]

    text = "青川市柳\n岸路东7号\n青川市"
    assert read(lines, text) == [("青川市柳岸路东7号", (9, 10)), ("青川市", (13, 14))]
    assert read(documents, text) == [(text, (13, 14))]


def test_a_classifier_reads_all_lines_together():
    train = [Example(e.id, e.text, (Span(0, len(e.text), "food"),)) for e in requests(20)]
    assert find_segments("subway\n\nsubway", TextStatistics.fit(train)) == [(0, 14)]


@pytest.mark.parametrize("emoji", EMOJI)
def test_an_emoji_goes_whole_to_one_span(emoji):
    text = f"a{emoji}b"
    for cut in range(2, len(emoji) + 1):
        halves = Example("0", text, (Span(0, cut, "x"), Span(cut, len(text), "y")))
        assert [text[s.start : s.end] for s in tidy_spans(halves).spans] == [f"a{emoji}", "b"]


def test_tidying_trims_subjects_drops_blanks_and_merges_equal_spans():
    person, blank = Span(0, 4, "PER", 0.6), Span(3, 5, "PER", 0.9)
    relations = Span(5, 9, "in", 0.7, person), Span(5, 8, "in", 0.7, blank)
    example = Example("0", " Bo  Elm?", (person, blank, *relations), (Span(1, 3, "PER", 0.3),))
    tidy = tidy_spans(example, stray="?")
    assert [s.key for s in tidy.spans] == [(1, 3, "PER"), (5, 8, "in", (1, 3, "PER"))]
    assert not tidy.candidates


def test_a_stored_model_of_characters_gives_tidy_spans(released, tmp_path):
    folder = shutil.copytree(released / "tags" / "model", tmp_path / "model")
    description = json.loads((folder / "runexp.json").read_bytes())
    (folder / "runexp.json").write_text(json.dumps(description | {"positions": "characters"}))
    text = f" Ada  Quill \n left {FAMILY} Port Elm {FLAG} "
    [example] = runexp.load(folder).predict([text])
    found = [span.text for span in (*example.spans, *example.candidates)]
    assert found and all(mention == mention.strip() for mention in found)
    assert all(e in mention for mention in found for e in (FAMILY, FLAG) if set(e) & set(mention))


@pytest.mark.parametrize("step", ["spans", "onnx", "classes"])
def test_a_lone_surrogate_is_predicted_or_refused(released, cli, tmp_path, step):
    text = "Bo left Oakby \udcff"
    assert runexp.load(released / step).predict([text])[0].spans
    with pytest.raises(runexp.InputError):
        runexp.predict(released / step, [text], tmp_path / "out.jsonl")


def retyped(examples, epoch=0, **options):
    strategy = Retyping(RetypingOptions(**options), Training(None, None, 0, (), (), None))
    return strategy.examples(examples, epoch)


def test_retyping_varies_the_text_and_keeps_every_kind_of_label():
    person = Span(0, 7, "PER")
    spans = person, Span(10, 18, "LOC"), Span(10, 18, "in", subject=person)
    example = Example(
        "0", "Ada St. , Port Elm , or so .", spans, unknown=(Unknown(21, 26),), partial=0.5
    )
    variants = retyped([example] * 200, case=0.5, punctuation=0.8)
    assert len(variants) == 200
    assert {
        "ada st. , port elm , or so .",
        "ADA ST Port Elm or so".upper(),
        "Ada St., Port Elm, or so.",
        "Ada St. , Port Elm , or so?",
    } <= {variant.text for variant in variants}
    for variant in variants:
        parts = *variant.spans, variant.spans[2].subject, *variant.unknown
        found = [variant.text[part.start : part.end].lower().rstrip(".") for part in parts]
        assert found == ["ada st", "port elm", "port elm", "ada st", "or so"]
        assert variant.partial == 0.5


def test_retyping_repeats_itself_if_asked_and_leaves_classes_alone():
    examples = list(requests(40))
    assert retyped(examples, 1) == retyped(examples, 1) != retyped(examples, 2)
    assert retyped(examples, 1, redraw=False) == retyped(examples, 2, redraw=False) != examples
    classes = [Example(e.id, e.text, (Span(0, len(e.text), "food"),)) for e in examples]
    assert retyped(classes, case=1, punctuation=1) == classes


def test_the_characters_that_skip_folding_are_those_that_it_would_leave(monkeypatch):
    plain = "".join(filter(folding._PLAIN.fullmatch, map(chr, range(0x10000))))
    monkeypatch.setattr(folding, "_PLAIN", re.compile("(?!)"))
    assert len(plain) > 20_000 and folding.fold(plain) == (plain, None)


@given(st.text(st.characters(max_codepoint=127) | st.sampled_from("、。一路\u9fff")))
def test_simple_text_is_split_as_it_would_be_beside_another_script(text):
    assert find_positions(text, "words") == find_positions(f"{text} é", "words")[:-1]
    assert words_of(text) == words_of(f"{text} é")[:-1]
