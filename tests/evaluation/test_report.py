import base64
import csv
import random
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import openpyxl
import pytest

import runexp
import tiny
from project import LSTM
from runexp import Example, Span
from runexp.evaluation.disputes import disputes
from runexp.evaluation.mistakes import analyse, excerpts, mistakes
from runexp.evaluation.results import Run
from runexp.reporting.report.figures import learning_curves

MARKUP = '<script>alert(1)</script> & "青川"'


def example(*spans):
    return Example("0", "x" * 20, tuple(Span(*span) for span in spans))


def test_each_mistake_has_one_kind():
    gold = example((0, 2, "a"), (2, 4, "a"), (4, 8, "a"), (10, 12, "a"))
    guess = example((0, 2, "a"), (2, 4, "b"), (4, 6, "b"), (6, 8, "a"), (14, 15, "a"))
    analysis = analyse([gold], [guess])
    assert analysis.counts == {"label": 1, "boundary": 1, "missed": 1, "spurious": 2}
    assert analysis.confusions == [(("a", "b"), 1)]
    assert analysis.examples[0].predicted.key == (6, 8, "a")


def test_the_surest_dispute_comes_first():
    gold = example((0, 2, "a"), (4, 6, "a"), (8, 9, "a"))
    models = [
        [example((0, 2, "b", 0.6), (4, 6, "b", 1.0), (8, 9, "a", 0.9))],
        [example((0, 2, "b", 0.8), (4, 6, "b", 0.96), (8, 9, "a", 0.9))],
    ]
    assert [mistake.gold.start for _, mistake in disputes([gold], models)] == [4, 0]


def keys(shown):
    return [span.key for span in shown.spans]


def test_both_sides_show_every_span_that_overlaps_a_mistake():
    two, one = example((0, 4, "a"), (5, 9, "a"), (15, 16, "a")), example((0, 9, "a"), (15, 16, "a"))
    for kind, gold, guess in (("missed", two, one), ("spurious", one, two)):
        [mistake] = [m for m in mistakes(gold, guess.spans) if m.kind == kind]
        assert list(map(keys, excerpts(mistake))) == [keys(gold)[:-1], keys(guess)[:-1]]


def test_excerpts_are_true_to_nested_spans_and_relations_in_long_texts():
    draw, text = random.Random(0), "".join(chr(0x4E00 + at) for at in range(300))

    def span(subject=None):
        start = draw.randrange(280)
        return Span(start, start + draw.randint(1, 20), draw.choice("ab"), subject=subject)

    def said(span, text):
        return span and (text[span.start : span.end], span.label, said(span.subject, text))

    for _ in range(30):
        sides = [(*(span() for _ in range(8)), span(span())) for _ in range(2)]
        for mistake in mistakes(Example("0", text, sides[0]), sides[1]):
            own = list(filter(None, (mistake.gold, mistake.predicted)))
            for side, shown in zip(sides, excerpts(mistake), strict=True):
                needed = {said(s, text) for s in side if any(map(s.overlaps, own))}
                true = {said(s, text) for s in side}
                assert needed <= {said(s, shown.text) for s in shown.spans} <= true


def test_a_plot_needs_a_curve_and_f1_stops_at_100():
    def plots(*scores):
        history = [{"epoch": n, "loss": 1 / n, "dev_f1": f1} for n, f1 in enumerate(scores, 1)]
        names = {"kind": "run", "experiment": "e", "step": "a", "corpus": {"name": "c"}}
        return learning_curves([Run(**names, order=0, labels=["a"], history=history)])

    assert not plots(0.9) and list(plots(None, 0.9)) == ["training loss"]
    picture = ElementTree.fromstring(base64.b64decode(plots(1, 1)["dev F1"].partition(",")[2]))
    assert max(float(word) for word in picture.itertext() if word[:1].isdigit()) == 100


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_whole_and_users_text_stays_text(project, cli):
    odd = {"text": MARKUP, "spans": [{"start": 0, "end": 8, "label": "<u>$x$"}]}
    tiny.write_lines(project.corpus / "dev.jsonl", [odd, *tiny.records(5)])
    steps = f'[runs."_模型"]\n{LSTM}\n[ensembles.v]\nmembers = ["_模型"]'
    project.write(steps).run()
    status, _, notes = cli("report", project.results, "-o", project.root / "r.html", "--baseline=v")
    page = Page((project.root / "r.html").read_text("utf-8"))
    assert (status, notes) == (0, f"Wrote {project.root / 'r.html'}.\n")
    assert not page.tags & {"script", "u", "link"}
    assert {"svg", "path", "mark", "details"} <= page.tags
    assert '<script> <u>$x$alert(1)</script> & "青川"' in page.text
    assert all(words in page.text for words in ("dev gain", "Errors by kind", "dispute most"))
    assert len(page.addresses) == 2
    for plot in page.addresses:
        assert (
            "_模型" in ElementTree.fromstring(base64.b64decode(plot.partition(",")[2])).itertext()
        )


def test_the_best_is_marked_and_open_and_its_copy_counts_once(project):
    run = f"{LSTM}\nhead = 'softmax'"
    steps = f"[runs.a]\n{run}\nepochs = 6\n[runs.best]\nextends = 'a'\n[runs.weak]\n{run}"
    project.write(f"{steps}\nepochs = 1\nlearning_rate = 1e-9\nhead_learning_rate = 1e-9").run()
    good, weak = (project.read("metrics.json", step)["dev"]["f1"] for step in ("a", "weak"))
    assert good > weak
    runexp.report(project.results, project.root / "r.html")
    source = (project.root / "r.html").read_text("utf-8")
    assert re.findall(r'<tr class="best"><td>(\w+)', source) == ["a", "best"]
    sections = re.findall(r"<details( open)?>\s*<summary>(.*) on dev: F1", source)
    assert sections == [(" open", "a (copied as best)"), ("", "weak")]
    assert "same model as a" in source and "Judged by a, weak." in source
    assert all(f"<b>{term}</b>" in source for term in ("Precision", "Recall", "dev"))


ROWS = [["text", "city"], ["two\nlines, Oakby", "Oakby"], ["to Elm", "Elm"], ["in Oakby", "Oakby"]]


def save_rows(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)


@pytest.mark.parametrize("name", ["mine.csv", "mine.xlsx"])
def test_a_mistake_names_the_row_where_the_sheet_has_it_now(tmp_path, name):
    def shown():
        runexp.report(tmp_path / "results", tmp_path / "r.html")
        return " ".join(Page((tmp_path / "r.html").read_text("utf-8")).text.split())

    save_rows(sheet := tmp_path / name, ROWS)
    data = {"dev": str(sheet), "mention_fields": ["city"]}
    models = {"known": {"lexicon": {"city": ["Oakby"]}}}
    runexp.run({"name": "own", "data": data, "models": models}, results=tmp_path / "results")
    assert f"missed: labelled Elm as city. {name}, row 3 " in shown()
    save_rows(sheet, [ROWS[0], ["new", ""], *ROWS[1:]])
    assert f"{name}, row 4 " in shown()
    sheet.unlink()
    assert "missed: labelled Elm as city. id 1 " in shown()


def test_a_missed_relation_says_which_subject_and_which_line(tmp_path):
    ada, elm = {"start": 9, "end": 12, "label": "PER"}, {"start": 16, "end": 19, "label": "in"}
    record = {"id": "k7", "text": "Ada, and Ada in Elm", "spans": [ada, elm | {"subject": ada}]}
    (corpus := tmp_path / "corpus").mkdir()
    tiny.write_lines(corpus / "dev.jsonl", [{"id": "k6", "text": "none", "spans": []}, record])
    manifest = {"name": "own", "models": {"known": {"lexicon": {"PER": ["Ada"]}}}}
    runexp.run(manifest, data=corpus, results=tmp_path / "results")
    runexp.report(tmp_path / "results", tmp_path / "r.html")
    text = " ".join(Page((tmp_path / "r.html").read_text("utf-8")).text.split())
    assert "Ada as PER (characters 9-12) → Elm as in. dev.jsonl, line 2 (id k7)" in text


@pytest.mark.parametrize("name", ["r.pdf", "r.DOCX", "r.md", "r.csv"])
def test_another_format_is_refused(rules, tmp_path, cli, name):
    status, _, message = cli("report", rules, "-o", tmp_path / name)
    assert status == 2 and "r.html" in message and not (tmp_path / name).exists()
