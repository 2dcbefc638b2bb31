"""The order of a briefing's pages: the overview, the tables, the worst cases, then the closer maps."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsFeedback

from ...core.destinations import writing
from ...core.errors import Cancelled
from ...core.summary import totals as t
from ...core.summary.totals import Tally, Totals
from ..results.wording import PHRASES
from ..translation import tr
from .charts import Chart, draw_chart, draw_headlines, overview_chart, ranking
from .document import Document
from .frames import frame_around
from .georeference import PlacedMap
from .layout import MapContents, Template
from .maps import Maps
from .pages import CHIP, CHIPS_A_PAGE, Flow, Steps
from .text import Briefing

OnMainThread = Callable[[Callable[[], Any]], Any]
_MOST_AREAS = 20


def _closer_maps(totals: Totals, district_pages: int) -> list[tuple[Tally, Chart]]:
    """Return each separate area, and the worst districts in which anything is flagged, with a chart of its rank."""
    flagged = [t.grade_figure(each) for each in totals.product.grades if each.flagged] or [t.COVERED]
    districts = totals.zones if totals.by_district and len(totals.zones) > 1 else []
    worst = [each for each in districts if each.box and any(each[figure] for figure in flagged)][:district_pages]
    return [
        *((each, ranking(totals, totals.areas, tr("The worst areas"), each)) for each in totals.areas[:_MOST_AREAS]),
        *((each, ranking(totals, districts, tr("The worst districts"), each)) for each in worst),
    ]


def print_briefing(
    briefing: Briefing,
    maps: Maps,
    template: Template,
    district_pages: int,
    scratch: Path,
    on_main: OnMainThread,
    feedback: QgsFeedback,
) -> tuple[bytes, list[PlacedMap]]:
    """Return the PDF, and where its maps are. Pictures are drawn on this thread, and put on paper on the main one."""
    totals, document = briefing.totals, on_main(lambda: Document(briefing.title))

    def map_page(part: Tally | None, chart: Chart) -> PlacedMap:
        tally, paper = part or totals.whole, template.areas["map"].size()
        frame = frame_around(tally.box, maps.crs, paper)
        picture, world_file = maps.draw(frame, paper, part)
        with writing(path := scratch / f"{document.pages}.bmp"):
            path.with_suffix(".wld").write_text(world_file, encoding="utf-8")
            if not picture.save(str(path)):
                raise OSError("the disk is full")
        areas = template.areas
        locator = maps.locator(frame, areas["locator"].size(), part is None) if "locator" in areas else None

        def decorate() -> None:
            if "figures" in areas:
                draw_headlines(document, areas["figures"], totals, tally, [] if part else briefing.headline_changes())
            if "chart" in areas:
                draw_chart(document, areas["chart"], chart)
            if locator is not None:
                document.picture(areas["locator"], locator)

        variables = briefing.variables(document.pages + 1, part, "figures" in areas)
        table = PHRASES.table(totals) if totals.by_district and not part else []
        contents = MapContents(path, frame, maps.keys, variables, table, is_overview=part is None)
        return on_main(lambda: template.print(document, contents, decorate))

    def walk(steps: Steps) -> None:
        while on_main(partial(next, steps, True)) is None:
            pass

    try:
        placed, closer = [map_page(None, overview_chart(totals))], _closer_maps(totals, district_pages)
        flow = Flow(document, briefing)
        walk(flow.tables())
        walk(
            flow.cases([(each, maps.chips(each, CHIP)) for each in totals.cases[: CHIPS_A_PAGE // max(maps.dates, 1)]])
        )
        for done, (part, chart) in enumerate(closer, 1):
            feedback.setProgress(100 * done / (len(closer) + 1))
            placed.append(map_page(part, chart))
        return on_main(document.finish), placed
    except Cancelled:  # A QGIS that is closing answers nothing.
        document.finish()
        raise
    except Exception:
        on_main(document.finish)
        raise
