"""Small Word and PDF files, for tests."""

import docx

PICTURE = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q\n"


def save_docx(path, *paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(path)
    return path


def typeset(*lines):
    """A page's content. Lines of 78 characters fill it, and "\\1" is the ligature fi."""
    return f"BT /F 10 Tf 12 TL 72 720 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET\n"


def save_pdf(path, *pages, trailer="", annotation=""):
    """Each page is given as its content: that of `typeset`, PICTURE, or both."""
    font = "<</F <</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding <</Differences [1/fi]>> >> >>"

    def stream(content, keys=""):
        return f"<<{keys}/Length {len(content)}>>\nstream\n{content}\nendstream"

    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids [{kids}]/Count {len(pages)}>>",
        stream(annotation, f"/Subtype/Form/BBox [0 0 612 792]/Resources <</Font {font}>>"),
    ]
    note = "<</Type/Annot/Subtype/FreeText/F 4/Rect [0 -300 612 492]/AP <</N 3 0 R>> >>"
    for content in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox [0 0 612 792]/Contents {len(objects) + 2} 0 R"
            f"/Resources <</Font {font}>>/Annots [{note if annotation else ''}]>>",
            stream(content),
        ]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n"
    path.write_bytes(f"{body}{table}{end}%%EOF\n".encode("latin-1"))
    return path
