"""Files as public corpora have them: irregular columns, WebAnno, SGML and pipelines' output."""

import json

import pytest

from runexp.api import InputError

GO = ("Go to Port Elm", [("Port Elm", "LOC")])
ADA = ("Ada sings", [("Ada", "PER")])
FIRST = "Go\tO\nto\tO\nPort\tB-LOC\nElm\tI-LOC\n"
SECOND = "Ada\tB-PER\nsings\tO\n"
BOTH = f"{FIRST}\n{SECOND}"


@pytest.fixture
def mentions(read):
    def call(content=None, **options):
        return [
            (e.text, [(e.text[s.start : s.end], s.label) for s in e.spans])
            for e in read(content, **options)
        ]

    return call


@pytest.mark.parametrize(
    "content",
    [
        BOTH.replace("\t", "\t\t"),
        BOTH.replace("o\t", "o\t\t").replace("Elm\t", "Elm\t\t\t").replace("Ada\t", "Ada\t\t"),
        BOTH.replace("-LOC", "-LOC\tQ12"),
        BOTH.replace("\t", "\tNN\t").replace("to\tNN", "to"),
        BOTH.replace("\t", " NN ").replace("to NN", "to"),
        f"###MEDLINE:95369245\n\n{FIRST}###MEDLINE:2\n{SECOND}",
        BOTH.replace("to\t", "\tto\t"),
        f"### Article 1\n{FIRST}### Article 2\n{SECOND}",
        f"#ARTICLE\n\n{FIRST}\n-----\n\n{SECOND}",
        f"#begin document (a)\n{BOTH}#end document\n",
        f"0\t1\n{BOTH}",
        f"TOKEN\tNE-MAIN\n{BOTH}".replace("B-", "").replace("I-", ""),
        f"Word\tNE-MAIN\n{BOTH}".replace("\t", ","),
        f"{FIRST} O\n{SECOND} O\n".replace("\t", " "),
        f"{FIRST},,O\n{SECOND},,O\n".replace("\t", ",NN,"),
        "No.\tTOKEN\tNE\n# a/b.jpg\n0\tGo\tO\n1\tto\tO\n2\tPort\tB-LOC\n3\tElm\tI-LOC\n"
        "0\tAda\tB-PER\n1\tsings\tO\n",
        "sentence,word,tag\n0,Go,O\n1,Ada,B-PER\n0,to,O\n1,sings,O\n0,Port,B-LOC\n0,Elm,I-LOC\n",
        "doc_id,sent_id,word,tag\na,0,Go,O\na,0,to,O\na,0,Port,B-LOC\na,0,Elm,I-LOC\n"
        "b,0,Ada,B-PER\nb,0,sings,O\n",
        "<DOC>\n<DOCNO>1</DOCNO>\nGo to <LOC>Port Elm</LOC>\n</DOC>\n"
        "<DOC>\n<DOCNO>2</DOCNO>\n<PER>Ada</PER> sings\n</DOC>\n",
        '<c><d><t>Go to </t><N type="LOC">Port Elm</N></d><d><N type="PER">Ada</N><t> sings</t></d>'
        "</c>",
        f"#doc1\n{FIRST}\n#doc2\n{SECOND}",
        f"# sent_id = 1\n{FIRST}# sent_id = 2\n{SECOND}",
        f"{FIRST}EOS\n{SECOND}EOS\n",
        f'<doc id="1">\n<s>\n{FIRST}</s>\n<s>\n{SECOND}</s>\n</doc>\n',
        f"<s>\n{FIRST}</s>\n<s>\n{SECOND}</s>\n",
        f"FORM\tNETAG\n{BOTH}",
        f"Wort\tKlasse\n\n{BOTH}",
        f"mot,etiquette\n{BOTH}".replace("\t", ","),
        f"word\ttag\n{FIRST}\nword\ttag\n{SECOND}",
        f"{FIRST}\tO\n{SECOND}",
        f"{FIRST}\tO\n{SECOND}\tO\n".replace("\t", ";"),
        f"word,tag\n{FIRST},O\n{SECOND},O\n".replace("\t", ","),
        "d1 s1 Go O\nd1 s1 to O\nd1 s1 Port B-LOC\nd1 s1 Elm I-LOC\nd1 s2 Ada B-PER\nd1 s2 sings O",
        "#id=1\n#text=Go to Port Elm\n1-1\tGo\tO\n1-2\tto\tO\n1-3\tPort\tB-LOC\n1-4\tElm\tI-LOC\n\n"
        "#id=2\n#text=Ada sings\n2-1\tAda\tB-PER\n2-2\tsings\tO\n",
        "<s>Go to <LOC>Port Elm</LOC></s>\n<s><PER>Ada</PER> sings</s>\n",
        '<?xml version="1.0"?>\n<d>Go to <LOC>Port Elm</LOC></d>\n'
        '<?xml version="1.0"?>\n<d><PER>Ada</PER> sings</d>\n',
        '<c><d>\n  <Run>Go to </Run>\n  <Entity type="LOC">Port Elm</Entity>\n</d>\n'
        '<d>\n  <Entity type="PER">Ada</Entity>\n  <Run> sings</Run>\n</d></c>',
        "<c><d><text>Go to </text><LOC>Port Elm</LOC></d><d><PER>Ada</PER><text> sings</text></d>"
        "</c>".replace("<PER>Ada</PER>", '<LOC type="PER">Ada</LOC>'),
        "<c><d><O>Go to</O> <LOC>Port Elm</LOC></d><d><PER>Ada</PER> <O>sings</O></d></c>",
    ],
)
def test_irregular_files_give_the_records_of_a_regular_one(mentions, content):
    assert mentions(content) == [GO, ADA]


def test_hipe(mentions, warned):
    content = (
        "TOKEN\tNE-COARSE-LIT\tNE-COARSE-METO\tNE-FINE-LIT\tNE-NESTED\tNEL-LIT\tMISC\n"
        "# hipe2022:document_id = a\n# hipe2022:date = 1900-01-01\n"
        "In\tO\tO\tO\t_\t_\t_\nPort\tB-loc\tO\tB-loc.town\t_\tQ1\tEndOfLine\n"
        "# segment_iiif_link = _\nElm\tI-loc\tO\tI-loc.town\t_\tQ1\t_\n#\tO\tO\tO\t_\t_\t_\n\n"
        "# hipe2022:document_id = b\nRain\tO\tO\tO\t_\t_\tEndOfSentence\n"
    )
    expected = [("In Port Elm #", [("Port Elm", "loc")]), ("Rain", [])]
    assert mentions(content, tag_columns=2) == expected and not warned()
    assert mentions(content)[0][1] == [("Port Elm", "loc"), ("Port Elm", "loc.town")]
    assert "coarse and fine" in warned()


@pytest.mark.parametrize("separator", ["\t", " "])
def test_mecab_gives_unknown_words_fewer_features(mentions, separator):
    content = (
        "ヌプリ 名詞 固有名詞 * B-LOC\nへ 助詞 格助詞 * へ ヘ エ O\n"
        "行く 動詞 自立 * 行く イク イク O\n"
        "2 名詞 数 * O\n回 名詞 接尾 助数詞 回 カイ カイ 1 O\n"
    )
    assert mentions(content.replace(" ", separator)) == [("ヌプリへ行く2回", [("ヌプリ", "LOC")])]


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize("inner_first", [False, True])
def test_nested_tags_with_no_padding(mentions, separator, inner_first):
    rows = [["Bank", "B-ORG"], ["Port", "I-ORG", "B-LOC"], ["Elm", "I-ORG", "I-LOC", "B-PER"]]
    rows += [["Ltd", "I-ORG", "B-FORM"], ["opens", "O"]]
    lines = (separator.join([word, *tags[:: -1 if inner_first else 1]]) for word, *tags in rows)
    [(_, found)] = mentions("\n".join(lines))
    assert found == [
        *[("Bank Port Elm Ltd", "ORG"), ("Port Elm", "LOC"), ("Elm", "PER"), ("Ltd", "FORM")]
    ]


@pytest.mark.parametrize("header", ["", "word{0}tag\n"])
@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_labels_with_spaces(mentions, separator, header):
    content = header + "Born{0}O\n3{0}B-Date of birth\nMay{0}I-Date of birth\nElm{0}B-Town Name\n"
    assert mentions(content.format(separator)) == [
        ("Born 3 May Elm", [("3 May", "Date of birth"), ("Elm", "Town Name")])
    ]


def test_labels_with_spaces_and_no_outside(mentions):
    assert mentions("12 B-No\nElm B-Street Name\nSt I-Street Name\n") == [
        ("12 Elm St", [("12", "No"), ("Elm St", "Street Name")])
    ]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"Ada\tPER\n{BOTH}", 1),
        (f"EU\tLOC\n{BOTH}", 1),
        ("1\tGo\tO\n2\tB-LOC\n3\tElm\tO\n4\tis\tO\n", 2),
        ("Go O O\nElm B-x\nis O B-x\nit O O\n", 2),
        ("Go VB O\nPort Elm NN B-x\nis VB O\n", 2),
        ("Go\tVB\tO\nElm\tNN\nis\tVB\tO\n", 2),
    ],
)
def test_a_line_that_has_no_safe_reading_is_cited(read, content, line):
    with pytest.raises(InputError, match=f"in:{line}: "):
        read(content)


@pytest.mark.parametrize("header", ["", "sentence_id,word,tag\n"])
def test_sentence_ids_that_start_again_are_new_sentences(mentions, warned, header):
    rows = "s0,Ada,B-PER\ns0,sings,O\ns1,It,O\ns1,rains,O\n"
    assert mentions(header + rows * 2) == [ADA, ("It rains", [])] * 2
    assert "sort the rows by sentence" in warned()


@pytest.mark.parametrize(
    "content", ["sentence_id,tag\n1,O\n1,B-x\n2,O\n", "sentence_id,word,tag\n1,,O\n1,,B-x\n"]
)
def test_a_table_that_lost_its_tokens_is_refused(read, content):
    with pytest.raises(InputError, match="token"):
        read(content)


def test_offsets_in_scientific_notation(mentions):
    assert mentions("text,start,end,label\nGo to Port Elm,6.00E+00,1.4e1,LOC\n") == [GO]
    with pytest.raises(InputError, match="not a span"):
        mentions("text,start,end,label\nGo to Port Elm,6,1.35e1,LOC\n")


WEBANNO = (
    "#FORMAT=WebAnno TSV 3.3\n"
    "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue\n"
    "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value\n"
    "#T_RL=webanno.custom.Link|kind|BT_de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity\n\n\n"
    "#Sentence.id=a\n#Text=😀 Elm Bank\\; Ada Bo\n#Text=😀Oakby's a\\_b\n"
    "1-1\t0-2\t😀\tX\t_\t_\t_\t_\t\n"
    "1-2\t3-6\tElm\tNN\t*[1]|Q1[2]\tORG[1]|LOC\\_town[2]\t_\t_\t\n"
    "1-3\t7-11\tBank\tNN\t*[1]\tORG[1]\t_\t_\t\n"
    "1-4\t11-12\t\\;\tX\t_\t_\t_\t_\t\n"
    "1-5\t13-16\tAda\tNN\t*\tPER\tknows\t1-6\t\n"
    "1-6\t17-19\tBo\tNN\t*\tPER\t_\t_\t\n"
    "1-7\t20-29\t😀Oakby's\tNN\t_\t_\t_\t_\t\n"
    "1-7.1\t22-27\tOakby\t_\t*\tLOC\t_\t_\t\n"
    "1-8\t30-33\ta\\_b\tX\t_\t_\t_\t_\t\n"
)


def test_webanno(mentions, warned):
    [(text, found)] = mentions(WEBANNO)
    assert text == "😀 Elm Bank; Ada Bo\n😀Oakby's a_b"
    assert found == [
        *[("Elm", "LOC_town"), ("Elm Bank", "ORG"), ("Ada", "PER"), ("Bo", "PER"), ("Oakby", "LOC")]
    ]
    assert "layer Link was not read" in warned() and "POS" not in warned()
    assert mentions(tag_columns=4)[0][1][:2] == [("😀", "X"), ("Elm", "NN")]


def test_a_webanno_layer_with_no_features_is_the_label(mentions):
    content = "#FORMAT=WebAnno TSV 3.2\n#T_SP=webanno.custom.Drug|\n#T_SP=webanno.custom.Dose|\n\n"
    content += "#Text=2 g salt\n1-1\t0-1\t2\t_\t*[1]\n1-2\t2-3\tg\t_\t*[1]\n1-3\t4-8\tsalt\t*\t_\n"
    assert mentions(content) == [("2 g salt", [("2 g", "Dose"), ("salt", "Drug")])]


def test_blank_lines_mean_nothing_in_webanno(mentions):
    assert mentions(WEBANNO.replace("\n", "\n \n")) == mentions(WEBANNO)


@pytest.mark.parametrize(
    "damage",
    [
        ("\tBank\tNN\t*[1]\tORG[1]\t_\t_\t", ""),
        ("\tBank", "\tBunk"),
        ("\tORG[1]\t", "\t\t"),
        (WEBANNO[WEBANNO.index("1-4\t") :], ""),
    ],
)
def test_a_webanno_fault_is_cited(read, damage):
    with pytest.raises(InputError, match="in:12: "):
        read(WEBANNO.replace(*damage))


@pytest.mark.parametrize(
    "marked",
    [
        '<ENAMEX TYPE="ORG">Elm & Co</ENAMEX>',
        "<ENAMEX TYPE=ORG STATUS=OPT>Elm &AMP; Co</ENAMEX>",
        '<b_enamex type="ORG" alt="E & C">Elm &amp; Co<e_enamex>',
    ],
)
def test_news_in_sgml(mentions, marked):
    story = (
        "<DOC>\n<DOCNO> A1 </DOCNO>\n<STORYID cat=f> A </STORYID>\n<BODY>\n"
        f"<HEADLINE>\n{marked} grows\n</HEADLINE>\n(by wire)\n"
        f"<TEXT>\n<p>{marked} paid < 3&LR; <ANNOTATION>(sic)</ANNOTATION>\n"
        "</TEXT>\n</BODY>\n</DOC>\n"
    )
    spans = [("Elm & Co", "ORG")]
    expected = [("Elm & Co grows", spans), ("Elm & Co paid < 3&LR; (sic)", spans)]
    assert mentions(story * 2) == expected * 2
    assert mentions(f"<IEER_DOC>\n{story}</IEER_DOC>\n") == expected


@pytest.mark.parametrize(
    "content",
    ["<PER>Ada</PER> sings\n<LOC>Elm</LOC> floods\n", "<No>12</No> <St>Elm</St>\n<No>3</No>\n"],
)
def test_lines_with_tags_are_not_documents(read, content):
    with pytest.raises(InputError, match="--markup tags"):
        read(content)


@pytest.mark.parametrize(
    ("text", "pieces", "expected"),
    [
        ("In Fenwick Bay", "B-L Fen 3|B-L ##wick 6|I-L Bay 11", [("Fenwick Bay", "L")]),
        ("In Fenwick", "B-L ▁Fen 3|I-P ick 7", [("Fenwick", "L")]),
        ("Ada Bo and Cy", "B-P Ada 0|B-P Bo 4|I-P Cy 11", [("Ada", "P"), ("Bo", "P"), ("Cy", "P")]),
        ("U.N. on", "I-O U 0|I-O . 1|I-O N 2|I-O . 3|O on 5", [("U.N.", "O")]),
        ("青川白沙", "B-L 青 0|I-L 川 1|B-L 白 2|I-L 沙 3", [("青川", "L"), ("白沙", "L")]),
        ("Port Elm", "L Port 0|L Elm 5", [("Port Elm", "L")]),
    ],
)
def test_the_tokens_of_a_pipeline_are_joined(mentions, text, pieces, expected):
    entities = [
        {"entity": tag, "score": 0.9, "index": 1, "word": word}
        | {"start": int(start), "end": int(start) + len(word.lstrip("#▁"))}
        for tag, word, start in map(str.split, pieces.split("|"))
    ]
    assert mentions(json.dumps({"text": text, "entities": entities})) == [(text, expected)]


def test_the_groups_of_a_pipeline_are_joined_only_within_a_word(mentions):
    groups = [("Fen", 0, 3), ("##wick", 3, 7), ("elm", 8, 11)]
    entities = [{"entity_group": "L", "word": w, "start": s, "end": e} for w, s, e in groups]
    [(_, found)] = mentions(json.dumps({"text": "Fenwick Elm", "entities": entities}))
    assert found == [("Fenwick", "L"), ("Elm", "L")]


@pytest.mark.parametrize("key", ["tag_name", "labelName", "ne_type", "entityClass", "ner_label"])
def test_a_label_under_any_name_for_one(mentions, key):
    span = {"start": 0, "end": 3, key: "PER", "tag_id": "7f"}
    assert mentions(json.dumps({"content": "Ada sings", "annotations": [span]})) == [ADA]
