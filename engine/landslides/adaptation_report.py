"""The page that shows what an adaptation did."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cv2
import numpy as np

from ...models.landslide.scalar.outcome import Outcome
from ..output.html_report import Html, page, picture, table, tag

if TYPE_CHECKING:
    from ...models.landslide.scalar.self_training import Epoch

_WIDTH, _HEIGHT, _BARS, _SAMPLES = 280, 110, 100, 6


def adaptation_report(summary: str, outcome: Outcome) -> str:
    rows = [("Before", f"{outcome.before.flagged.mean():.2%}"), ("After", f"{outcome.after.flagged.mean():.2%}")]
    body = [tag("p", summary, class_="note"), tag("p", outcome.verdict, class_="verdict")]
    body += [tag("h2", "Ground flagged, in the sample"), table(["Model", "Share"], rows)]
    body += [
        tag("h2", "What the guard saw"),
        table(["Check", "Value", "Needed", "Passed"], [check.row for check in outcome.checks]),
    ]
    legend = "Pixels by logit, on a log scale. The line is the boundary. Pixels in the band around it get no label."
    body += [tag("h2", "The teacher's scores"), tag("p", legend, class_="note")] if outcome.epochs else []
    body += [
        tag("figure", _histogram(epoch), tag("figcaption", _caption(number, epoch)))
        for number, epoch in enumerate(outcome.epochs, 1)
    ]
    body += [tag("h2", "Sample tiles")]
    views = {"Before": outcome.before.maps}
    views |= {"After": outcome.after.maps} if outcome.done else {}
    views |= {"Tried, and not used": outcome.rejected.maps} if outcome.rejected else {}
    flagged = [np.count_nonzero(np.max(maps, axis=0) > 0) for maps in zip(*views.values())]
    for index in np.argsort(flagged)[::-1][:_SAMPLES]:
        pictures = [picture(_outlined(outcome.tiles[index].rgb, logits[index]), name) for name, logits in views.items()]
        body.append(tag("figure", *pictures, tag("figcaption", " | ".join(views))))
    return page("Adaptation report", *body)


def _caption(number: int, epoch: Epoch) -> str:
    threshold, above, below = epoch.rule
    if threshold is None:
        return f"Epoch {number}: no valid split, so no labels"
    return f"Epoch {number}: boundary {threshold:.2f}, margins -{below:.1f} and +{above:.1f}"


def _histogram(epoch: Epoch) -> Html:
    def x(logit: float) -> float:
        return round((logit + 7) / 14 * _WIDTH, 1)

    heights = np.log1p(epoch.counts.reshape(_BARS, -1).sum(axis=1))
    heights *= _HEIGHT / max(heights.max(), 1)
    outline = "".join(f"V{_HEIGHT - height:.1f}h{_WIDTH / _BARS}" for height in heights)
    marks = [tag("path", d=f"M0 {_HEIGHT}{outline}V{_HEIGHT}z", fill="#0072b2")]
    threshold, above, below = epoch.rule
    if threshold is not None:
        band = x(threshold + above) - x(threshold - below)
        marks.append(tag("rect", x=x(threshold - below), width=band, height=_HEIGHT, fill="#e69f00", opacity=0.35))
        marks.append(tag("path", d=f"M{x(threshold)} 0V{_HEIGHT}", stroke="#d55e00", stroke_width=2))
    marks += [tag("text", tick, x=x(tick), y=_HEIGHT + 12) for tick in range(-6, 7, 2)]
    return tag("svg", *marks, width=_WIDTH, height=_HEIGHT + 15, role="img")


def _outlined(rgb: np.ndarray, logits: np.ndarray) -> np.ndarray:
    contours, _ = cv2.findContours((logits > 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return cv2.drawContours(rgb.copy(), contours, -1, (255, 80, 0), 2)
