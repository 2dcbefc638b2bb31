"""Writes every translatable string into a Qt Linguist file. Qt's own tools would miss those of jobs and products."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from ..core.jobs import JOBS
from ..core.products import PRODUCTS

ROOT = Path(__file__).parents[1]


def strings() -> Iterator[str]:
    for job in JOBS.values():
        yield from (job.title, job.help, *job.figures.values())
        for option in job.options.declared():
            yield from (option.label, option.help)
    for product in PRODUCTS.values():
        yield from filter(None, product.wording)
        yield from (*(grade.name for grade in product.grades), *(goal.label for goal in product.goals))
    for folder in ("core", "plugin", "processing_provider"):
        for file in sorted((ROOT / folder).rglob("*.py")):
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Call) and ast.unparse(node.func) in ("tr", "self.tr"):
                    if isinstance(node.args[0], ast.JoinedStr):
                        sys.exit(f"{file}:{node.lineno}: an f-string cannot be translated; call format on the result.")
                    if isinstance(node.args[0], ast.Constant):
                        yield str(node.args[0].value)


def write_strings(path: Path) -> None:
    """Update a .ts file. Its translations are kept, and marked obsolete if the text has gone."""
    document = ElementTree.parse(path).getroot() if path.exists() else ElementTree.Element("TS", version="2.1")
    if (context := document.find("context")) is None:
        context = ElementTree.SubElement(document, "context")
        ElementTree.SubElement(context, "name").text = "Aftermap"
    wanted = dict.fromkeys(strings())
    known = {message.findtext("source"): message for message in context.iter("message")}
    for text, message in known.items():
        for translation in message.iter("translation"):
            if text not in wanted:
                translation.set("type", "obsolete")
            elif translation.get("type") == "obsolete":
                translation.set("type", "unfinished")
    for text in wanted:
        if text not in known:
            message = ElementTree.SubElement(context, "message")
            ElementTree.SubElement(message, "source").text = text
            ElementTree.SubElement(message, "translation", type="unfinished")
    ElementTree.indent(document)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(document).write(path, "utf-8", xml_declaration=True)


if __name__ == "__main__":
    write_strings(Path(sys.argv[1]))
