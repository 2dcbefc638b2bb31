"""XML for KML and GPX, as text: a tree of 200,000 features would be many times slower."""

from __future__ import annotations

import html
import re

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def text_element(name: str, text: str) -> str:
    return f"<{name}>{html.escape(_NOT_IN_XML.sub(' ', text), quote=False)}</{name}>"
