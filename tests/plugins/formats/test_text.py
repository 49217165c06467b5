import json
import re

import pytest

from runexp.api import InputError


@pytest.mark.parametrize(
    "content",
    [
        "青川市柳岸路00号\n\n白沙区东\n",
        "12 Elm St, Port Elm\n3 Bolt Rd, Elmford\n",
        "So it goes\ntext, sound and images\n[photo] Elmford floods\nNo U-turn\n",
        "12 Elm St S\n14 Elm St E\n3 Fen Rd S\n",
        "Block B\nBlock E\nWing S\n",
        "So do I\nAs am I\n",
        "O gato dorme\nO rio passa\n",
        "Flat B-12\nFlat B-14\n",
        "12 I-95 North\n14 I-80 East\n",
        "12 Elm St\n3 Ash St\n\n4 Fen St\n5 Oak St\n",
        "Blood type O\nBlood type A\nBlood type B\n",
        "Calle 5 O\nCalle 7 E\nCalle 9 S\n",
        "Sector-B Phase-I\nSector-C Wing-B\n",
        "Take the U-turn\n",
        "[BREAKING NEWS] Elmford floods\n[UPDATE 2] It rains\n[LIVE from Elm] Still wet\n",
        "He left [CROWD CHEERS] and sat\n[Reuters]ELMFORD floods\n",
        "See [the map](https://example.org/map)\n[1] A note\n",
    ],
)
def test_each_line_is_an_unlabelled_record(parse, warned, content):
    assert parse(content) == [(line, None) for line in content.splitlines()]
    assert not warned()


@pytest.mark.parametrize(
    "content",
    [
        'ext": "a", "spans": []}\n{"text": "b"}\n',
        'Exported on Friday\n{"text": "b"}\n',
        "{'text': 'a'}\n",
        "[" * 99 + "\n",
        '[("Elm", {"entities": [(0, 3, "x")]})]\n',
        "Go O to O Elm B-LOC\nAda B-PER is O in O\n",
        "O O B-LOC\nB-PER O O\n",
        "Port/B-LOC Elm/I-LOC is/O wet/O\n",
        "Port 1\nElm 2\nis 0\n\nIt 0\nis 0\nwet 0\n",
        "__label__a good soup\n__label__b cold\n",
        "a 0 0 Go VB (TOP(S* - *\na 0 1 Elm NNP *)) - (GPE)\na 0 2 now RB * *\n",
        "Ada sings\tB-PER O\nBo sings\tB-PER O\n",
        "1-1\t0-2\tGo\t_\n1-2\t3-6\tElm\tLOC[1]\n\n2-1\t7-9\tIt\t_\n2-2\t9-11\tis\t_\n",
        "1\t青川市\n2\t白沙区\n",
        "1青川市\n2白沙区\n3\x01白沙区东\n",
        "Port Elm,\"[[0, 8, 'x']]\"\n",
    ],
)
def test_a_damaged_file_of_another_format_is_not_swallowed(parse, content):
    with pytest.raises(InputError, match=r"in:\d"):
        parse(content)
    assert len(parse(content, format="text")) == content.count("\n")


def test_blank_lines_after_the_last_text_are_not_records(parse, caplog):
    assert parse("Elmford floods\n\n \n") == [("Elmford floods", None)]
    assert "after the last text, skipped: 2" in caplog.text


def test_the_extension_settles_addresses_with_commas(parse):
    content = "12 Elm St,Elmford\n3 Bolt Rd,Oakby\n"
    assert parse(content, name="in.txt") == [(line, None) for line in content.splitlines()]
    with pytest.raises(InputError, match="--text-field"):
        parse(content, name="in.csv")


@pytest.mark.parametrize(
    "line",
    [
        "Go to <LOC>Port Elm</LOC>",
        'Go to <ENAMEX TYPE="LOC">Port Elm</ENAMEX>',
        'Go to <b_enamex TYPE="LOC">Port Elm<e_enamex>',
        "Go to <START:LOC> Port Elm <END>",
        "Go to [Port Elm](LOC)",
        'Go to [Port Elm]{"entity": "LOC", "role": "goal"}',
        "Go to [LOC Port Elm]",
        "Go to [LOC : Port Elm]",
        "Go to [@Port Elm#LOC*]",
        "Go to {{LOC:Port Elm}}",
        "Go to <Port Elm:LOC>",
        "Go/O to/O Port/LOC Elm/LOC",
        "Go|VB|O to|TO|O Port|NNP|I-LOC Elm|NNP|I-LOC",
    ],
)
def test_markup_is_pointed_out_with_the_option_that_reads_it(parse, caplog, line):
    with pytest.raises(InputError, match=r"in:1: .*--markup") as caught:
        parse(line)
    style = re.search(r"--markup (\w+)", str(caught.value))[1]
    assert parse(json.dumps({"text": line})) == [(line, None)]
    assert f"--markup {style}" in caplog.text
    for content in (line, json.dumps({"text": line})):
        assert parse(content, markup=style) == [("Go to Port Elm", [(6, 14, "LOC")])]


@pytest.mark.parametrize("line", ["[PER Ada] sings", "In [ORG NATO]", "Take [DRUG salt] daily"])
def test_brackets_that_prose_does_not_explain_are_markup(parse, line):
    with pytest.raises(InputError, match="--markup brackets"):
        parse(line)


def test_only_the_examples_of_a_rasa_file_are_texts(parse):
    content = "nlu:\n- intent: go\n  examples: |\n    - to [Elm](LOC)\n    - hi\n"
    content += "- lookup: LOC\n  examples: |\n    - Oakby\n"
    assert parse(content, markup="links") == [("to Elm", [(3, 6, "LOC")]), ("hi", ())]


def test_a_tag_that_is_not_closed_is_cited(parse):
    with pytest.raises(InputError, match="in:2: <LOC> is never closed"):
        parse("To <LOC>Elm</LOC>\nTo <LOC>Oakby\n", markup="tags")
