"""Word and PDF files, and folders of documents."""

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml

from office import PICTURE, save_docx, save_pdf, typeset
from runexp import InputError
from runexp.api.registry import installed
from runexp.io.files import read_examples
from runexp.io.folders import find_splits
from runexp.records import SPLITS

FORMATS = installed().formats()
SPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)
LOCKED = f"/ID [<01> <01>]/Encrypt <</Filter/Standard/V 1/R 2/P -4/O <{'1' * 64}>/U <{'2' * 64}>>>"


def read(path):
    [example] = read_examples(path, FORMATS)
    return example


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def test_a_word_file_gives_all_the_text_that_it_shows(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Head"
    document.sections[0].footer.paragraphs[0].text = "Foot"
    box = f"<w:txbxContent><w:p>{run('Box')}</w:p></w:txbxContent>"
    paragraph = f"""<w:p {SPACES}><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>{run("Oak")}
        <w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent></w:r><w:ins>{run("by ")}</w:ins>
        <w:del><w:r><w:delText>gone</w:delText><w:tab/></w:r></w:del>
        <w:moveFrom>{run("moved")}</w:moveFrom><w:hyperlink>{run("link ")}</w:hyperlink>
        <w:sdt><w:sdtContent>{run("field")}</w:sdtContent></w:sdt>
        <w:r><w:noBreakHyphen/><w:instrText>PAGE</w:instrText><w:t>1</w:t></w:r></w:p>"""
    document.element.body.insert(0, parse_xml(paragraph))
    for cell, text in zip(document.add_table(2, 2)._cells, ["a", "b", "", "d"], strict=True):
        cell.text = text
    notes = f"<w:footnotes {SPACES}><w:footnote><w:p>{run('Note')}</w:p></w:footnote></w:footnotes>"
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode())
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    document.save(file := tmp_path / "no extension")
    assert read(file).text == "Head\nOakby link field-1\nBox\na\tb\n\td\nNote\nFoot"


def test_a_pdf_gives_its_lines_as_they_were_typed(tmp_path):
    full = "word " * 14
    first = typeset("Name: Bo", f"{full}at Port", f"Elm, {full[5:]}the hos-", "pital \1rst")
    second = typeset(f"{full}Ann Lee-", "Park", "End")
    example = read(save_pdf(tmp_path / "a.pdf", first, "", second))
    page = f"Name: Bo\n{full}at Port Elm, {full[5:]}the hospital first\n"
    assert example.text == f"{page}{full}Ann Lee-Park\nEnd"
    assert example.extra == {"pages": [0, len(page), len(page)]}


def test_what_was_filled_in_on_a_pdf_is_read(tmp_path):
    file = save_pdf(tmp_path / "a.pdf", typeset("Town:"), annotation=typeset("Oakby"))
    assert read(file).text.split() == ["Town:", "Oakby"]


def test_scanned_pages_are_named_unless_they_had_ocr(tmp_path, caplog):
    stamped, recognised = PICTURE + typeset("Fax 1"), f"{PICTURE}3 Tr {typeset('Oakby')}"
    example = read(save_pdf(tmp_path / "a.pdf", typeset("Cover"), PICTURE, stamped, recognised))
    assert example.text == "Cover\nFax 1\nOakby"
    assert "on pages 2, 3," in example.extra["problem"] and "on pages 2, 3," in caplog.text


@pytest.mark.parametrize(
    ("name", "save", "words"),
    [
        ("a.pdf", lambda path: save_pdf(path, PICTURE), "no text layer"),
        ("a.pdf", lambda path: save_pdf(path, typeset("Bo"), trailer=LOCKED), "password"),
        ("a.pdf", lambda path: path.write_bytes(b"%PDF-1.4\nBo"), "damaged"),
        ("a.PDF", lambda path: path.write_bytes(b""), "damaged"),
        ("a.docx", lambda path: path.write_bytes(b"PK\x03\x04Bo"), "damaged"),
        ("a.docx", lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0" * 9), "password"),
    ],
)
def test_an_unreadable_document_says_why(tmp_path, name, save, words):
    save(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*{words}"):
        read(tmp_path / name)


def test_a_folder_of_documents_is_a_split_of_unlabelled_text(tmp_path, caplog):
    (folder := tmp_path / "unlabelled").mkdir()
    (folder / "a.txt").write_bytes("Zoë left,\r\nand Zoë came back.".encode("utf-16"))
    (folder / "bad.pdf").touch()
    save_docx(folder / "b.docx", "Bo")
    found = [(e.id, e.text, e.spans) for e in read_examples(folder, FORMATS)]
    assert found == [("a.txt", "Zoë left,\r\nand Zoë came back.", None), ("b.docx", "Bo", None)]
    assert "bad.pdf" in caplog.text
    assert find_splits(folder, SPLITS, FORMATS) == {"train": [folder]}
    (train := tmp_path / "train.txt").write_text("Bo B-PER\nleft O\n")
    assert find_splits(tmp_path, SPLITS, FORMATS) == {"train": [train], "unlabelled": [folder]}


def test_token_files_named_txt_are_not_documents(tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("Bo B-PER\nleft O\n")
    assert find_splits(tmp_path, SPLITS, FORMATS) == {}
    with pytest.raises(InputError, match="Name a file in it"):
        read(tmp_path)
