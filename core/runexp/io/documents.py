"""Documents: files that each hold one text, such as .txt, .docx and .pdf, and folders of them."""

from collections.abc import Iterable

from runexp.records import Example


def are_documents(examples: Iterable[Example]) -> bool:
    """Whether most of the texts have several lines."""
    return sum(1 if "\n" in example.text.strip() else -1 for example in examples) > 0
