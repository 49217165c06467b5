import pytest

from runexp.api import InputError

READ = [("Port Elm", [(0, 8, "x")])]
CELL = '"[[0, 8, ""x""]]"'


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"text,label\r\nPort Elm,{CELL}\r\n", {}),
        (f"Addresses, spring;;\n;;\n Text ;LABEL;\n;;\nPort Elm;{CELL};\n;;\n", {}),
        (f"id, text, label\n1, Port Elm, {CELL}\n", {}),
        (f"sep=|\ntext|spans\nPort Elm|{CELL}\n", {}),
        (f"text\tlabel\nPort Elm\t{CELL}\n", {}),
        ('text\tlabel\nPort Elm\t[[0, 8, "x"]]\n', {}),
        (",text,entities\n0,Port Elm,\"[(0, 8, 'x')]\"\n", {}),
        ("tokens,ner_tags\n['Port' 'Elm'],['B-x' 'I-x']\n", {}),
        ("text\ttags\nPort Elm\tB-x I-x\n", {}),
        ("text,start,end,label\nPort Elm,0,8,x\nPort Elm,,,\n", {}),
        ("Sentence #,Word,POS,Tag\nSentence: 1,Port,NN,B-x\n,Elm,NN,I-x\n", {}),
        (f"body,gold\nPort Elm,{CELL}\n", {"text_field": "body"}),
        (f"Port Elm:{CELL}\n", {"text_field": 1, "spans_field": 2, "separator": ":"}),
    ],
)
def test_tables_as_they_are_saved(parse, content, options):
    assert parse(content, **options) == READ


def test_cells_are_kept_as_they_are(parse):
    content = 'text,label\n"a\r\nb",[]\nNA,\n007,[]\n'
    assert parse(content) == [("a\r\nb", ()), ("NA", None), ("007", ())]
    assert parse('id\ttext\n1\t"Elm" is\n2\t"wet"\n') == [('"Elm" is', None), ('"wet"', None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,a\n2,b, c\n", "in:3: the row's cells number 3"),
        ("text,label\na,[]\nb\n", "in:3: the row's cells number 1"),
        ('id,text\n1,a\n2,"b\n3,c\n', "in:3: the quotes"),
        ('id\ttext\n1\t"a\n2\tb"\n', "in:2: the quotes"),
        ("text,Text,label\na,b,[]\n", 'in:1: .*"text" twice'),
        ('text,label\na,"[[0, 1"\n', "in:2: .*not a whole list"),
        ("entities,review\n1,good\n", "in:2: .*neither spans nor tags"),
        ("id,text\n", "holds no records"),
        ("no,body\n1,Elm\n2,Port\n", "--text-field"),
    ],
)
def test_a_wrong_table_is_cited(parse, content, message):
    with pytest.raises(InputError, match=message):
        parse(content)
