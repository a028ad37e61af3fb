"""COPA's XML, in which a row is an element's attributes and its children's texts."""

from collections.abc import Iterator
from typing import IO

from defusedxml import DefusedXmlException, ElementTree

from ...errors import DataError
from .. import limits
from ..problems import Record, RowError, one_line


def copa_records(text: IO[str], source: str) -> Iterator[Record]:
    text.seek(0)
    document = text.read(limits.XML_CHARACTERS + 1)
    if len(document) > limits.XML_CHARACTERS:
        raise DataError(f"{source} is past the limit of {limits.XML_CHARACTERS:,} characters for XML.")
    try:
        root = ElementTree.fromstring(document.lstrip())
    except DefusedXmlException:
        raise DataError(f"{source} declares XML entities, which are never expanded. Write their text out.") from None
    except ElementTree.ParseError as error:
        raise DataError(f"{source} is broken XML: {one_line(error)}.") from None
    for number, item in enumerate(root, 1):
        cells = [*item.attrib.items(), *((child.tag, "".join(child.itertext())) for child in item)]
        values = dict(cells)
        yield Record(f"item {number}", values if len(values) == len(cells) else RowError("a tag occurs twice."))
