import random
import shutil

import numpy as np
import pytest

import runexp
import tiny
from runexp import Example, Span
from runexp.models.neural_predictor import NeuralPredictor
from runexp.text.schemas import schema_of
from runexp.text.targets import BEYOND_HEAD, TOO_LONG, label_windows
from runexp.text.windows import TextRule, Windower
from runexp_plugins.heads import LinkerOptions
from runexp_plugins.heads.link_decoding import LinkDecoder, classes_of, settle

TEXT = "".join(chr(0x4E00 + at) for at in range(40))
RUN = """
[runs.a]
encoder = { name = "bilstm", size = 32, embedding_size = 32 }
epochs = 8
batch_size = 4
"""


class OneTokenEach:
    limit = 512

    def cost(self, piece):
        return 1


def through_gold_scores(spans, nested=False, window=None, **options):
    """The keys that a model would give if its scores were its targets, and the lost spans."""
    example = Example("x", TEXT, tuple(spans))
    options = settle(LinkerOptions(**options), [example])
    decoder = LinkDecoder(options, sorted({span.label for span in spans}), nested)
    decoder.schema = schema_of([example])
    windower = Windower(TextRule("characters"), OneTokenEach(), window)
    taught, lost = label_windows(windower, example, decoder)
    targets = {tuple(w.pieces): w.targets for w in taught}
    classes = len(classes_of(decoder.labels, options.relations))

    def scorer(windows):
        length = max(len(w.pieces) for w in windows)
        logits = np.full((len(windows), length, min(length, options.max_width), classes), -5.0)
        for row, w in zip(logits, windows, strict=True):
            for start, end, label in targets[tuple(w.pieces)]:
                row[start, end - start - 1, label] = 9
        return logits, None

    [found] = NeuralPredictor(windower, decoder, scorer).predict_batch([Example("0", TEXT)])
    return {span.key for span in found.spans}, dict(lost)


def keys(spans):
    return {span.key for span in spans}


def relate(subject, name, to):
    return Span(to.start, to.end, name, subject=subject)


@pytest.mark.parametrize("seed", range(20))
def test_any_relations_between_flat_entities_come_back(seed):
    draw = random.Random(seed)
    edges = sorted(draw.sample(range(len(TEXT) + 1), 12))
    entities = [Span(*edges[at : at + 2], draw.choice("AB")) for at in draw.sample(range(11), 6)]
    # "A" names a relation as well as an entity, and a subject may be its own object.
    relations = [
        relate(draw.choice(entities), draw.choice("Axy"), draw.choice(entities)) for _ in range(9)
    ]
    spans = set(entities + relations)
    assert through_gold_scores(spans) == (keys(spans), {})


def test_entities_that_share_an_edge_keep_their_own_relations():
    bank, bank_of_china, china, ada = (
        Span(*row) for row in [(0, 2, "ORG"), (0, 5, "ORG"), (3, 5, "LOC"), (9, 11, "PER")]
    )
    spans = [bank, bank_of_china, china, ada]
    spans += [relate(bank_of_china, "in", china), relate(ada, "at", bank_of_china)]
    assert through_gold_scores(spans, nested=True) == (keys(spans), {})


def test_an_object_need_be_no_entity_and_may_be_a_subject():
    ada = Span(0, 2, "PER")
    book = Span(5, 9, "wrote", subject=ada)
    spans = [ada, book, Span(12, 16, "year", subject=book)]
    assert through_gold_scores(spans) == (keys(spans), {})


def test_objects_that_are_no_entities_may_overlap():
    ada = Span(0, 2, "PER")
    spans = [ada, Span(5, 12, "birthplace", subject=ada), Span(9, 12, "country", subject=ada)]
    assert through_gold_scores(spans) == (keys(spans), {})


@pytest.mark.parametrize(
    ("limit", "cause"), [({"window": 16}, TOO_LONG), ({"max_width": 31}, BEYOND_HEAD)]
)
def test_a_relation_out_of_reach_is_counted(limit, cause):
    first, second, third = Span(0, 1, "A"), Span(25, 27, "A"), Span(30, 33, "B")
    spans = [first, second, third, relate(third, "n", second)]
    far = relate(first, "far", third)
    assert through_gold_scores([*spans, far], **limit) == (keys(spans), {cause: 1})


def with_origin(record, name="origin"):
    person, place = record["spans"]
    origin = [place | {"label": name, "subject": person}] * (" left " in record["text"])
    return record | {"spans": [person, place, *origin]}


@pytest.mark.usefixtures("no_dry_run")
def test_relations_are_learnt_voted_and_exported(project):
    for seed, split in enumerate(("train", "dev", "test")):
        records = tiny.records(30 if seed else 96, seed)
        tiny.write_lines(project.corpus / f"{split}.jsonl", map(with_origin, records))
    steps = (
        f"{RUN}head = 'linker'\n[ensembles.vote]\nmembers = ['a']\n[exports.out]\nmodel = 'vote'"
    )
    project.write(steps).run()
    assert project.read("run.json")["abstains"] is None
    dee = (0, 3, "PER")
    for step in ("a", "vote", "out"):
        assert project.read("metrics.json", step)["test"]["labels"]["origin"]["f1"] == 1
        model = runexp.load(project.step(step))
        assert [keys(e.spans) for e in model.predict(["Dee left Oakby", "Dee saw Oakby", ""])] == [
            {dee, (9, 14, "LOC"), (9, 14, "origin", dee)},
            {dee, (8, 13, "LOC")},
            set(),
        ]
    assert "schema=" not in (project.step("out") / "model" / "README.md").read_text()


def test_a_run_goes_on_from_a_saved_model_whose_relations_are_renamed_and_added_to(project):
    def write(name, more):
        for split in ("train", "dev", "test"):
            records = [with_origin(record, name) for record in tiny.records(96)]
            for spans in (record["spans"] for record in records[:more]):
                spans.append(spans[0] | {"label": "hosts", "subject": spans[1]})
            tiny.write_lines(project.corpus / f"{split}.jsonl", records)

    write("origin", 0)
    project.write(f"{RUN}head = 'linker'").run()
    shutil.copytree(project.step() / "model", project.root / "shipped")
    write("from", 9)
    old = "[models.old]\nfrom = 'shipped'\nrename = { origin = 'from' }\n"
    project.write(f"{old}[runs.b]\ninit = 'old'\nhead = 'linker'\nsteps = 0").run()
    metrics = project.read("metrics.json", "b")
    assert metrics["dev"]["labels"]["from"]["f1"] > 0.9 and not metrics["unreachable"]["train"]
