"""Self-contained HTML reports. Whatever is not `Html` is escaped, so users' text stays text."""

from __future__ import annotations

import base64
import html
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from ...core.jobs.common import RESOURCES


class Html(str):
    __slots__ = ()


def tag(name: str, *children: object, **attributes: object) -> Html:
    """Make an element. An underscore in an attribute's name becomes a hyphen, or is dropped from its end."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    content = "".join(child if isinstance(child, Html) else html.escape(str(child)) for child in children)
    return Html(f"<{name}{settings}>" if name in ("img", "meta") else f"<{name}{settings}>{content}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    return tag(
        "table",
        tag("tr", *(tag("th", cell) for cell in header)),
        *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows),
    )


def picture(rgb: np.ndarray, description: str) -> Html:
    encoded = base64.b64encode(cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()).decode()
    return tag("img", src=f"data:image/jpeg;base64,{encoded}", alt=description)


def page(title: str, *body: Html) -> str:
    style = Html((RESOURCES / "report.css").read_text(encoding="utf-8"))
    head = tag("head", tag("meta", charset="utf-8"), tag("title", title), tag("style", style))
    return "<!DOCTYPE html>\n" + tag("html", head, tag("body", tag("h1", title), *body), lang="en")
