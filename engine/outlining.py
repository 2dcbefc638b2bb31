"""Click to outline: from a picture of the map's view and some clicks to a polygon, in the picture's pixels."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from ..core.jobs.outline import SEGMENTER, OutlineOptions
from ..core.progress import Progress
from ..models.click_outlines import Click, EncodedView
from ..models.damage.ubdd.hub import locate
from ..models.runtime.devices import pick_device
from .damage.outlines import regularize_outlines
from .raster.grid import Box
from .vector.polygons import join, outline

_SMALLEST_HOLE = 0.05  # as a share of the outline's area


@functools.lru_cache(maxsize=1)
def _encoded(view: str, model: Path, device: str) -> EncodedView:
    rgb = cv2.imdecode(np.fromfile(view, np.uint8), cv2.IMREAD_COLOR_RGB)
    return EncodedView(np.asarray(rgb), model, device)


def outline_clicks(options: OutlineOptions, progress: Progress) -> dict[str, Any]:
    """Return the outline as WKT, which is empty if the clicks mean nothing. The last view stays encoded."""
    view = _encoded(options.view, locate(SEGMENTER, progress), pick_device(options.device))
    clicks = [Click(*each) for each in json.loads(options.clicks)]
    if not any(click.inside for click in clicks):
        return {"outline": shapely.MultiPolygon().wkt}
    logits = view.logits(clicks)
    parts = join([outline(np.pad(logits, 1, "edge"), Box(0, 0, *logits.shape[::-1]))]).polygons
    inside = shapely.multipoints([click[:2] for click in clicks if click.inside])
    parts = np.array([_without_specks(part) for part in parts[shapely.dwithin(parts, inside, 1)]], object)
    if options.squared and len(parts):
        parts = regularize_outlines(parts)
    return {"outline": shapely.union_all(parts).wkt}


def _without_specks(polygon: shapely.Polygon) -> shapely.Polygon:
    holes = [ring for ring in polygon.interiors if shapely.Polygon(ring).area > _SMALLEST_HOLE * polygon.area]
    return shapely.Polygon(polygon.exterior, holes)
