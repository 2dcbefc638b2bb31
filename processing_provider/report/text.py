"""The words and the table of a situation report."""

from __future__ import annotations

from qgis.PyQt.QtCore import QDateTime

from ...core.provenance import Provenance
from ..results.wording import area, estimate_sentence, grade_counts, grade_name, number, rounded
from ..translation import tr
from .totals import Tally, Totals

_LONGEST_NAME = 32


def report_texts(totals: Totals, title: str, credit: str, record: Provenance, filtered: bool) -> dict[str, str]:
    """Write the page's texts, by the names of the layout's variables."""
    product, whole, wording = totals.product, totals.whole, totals.product.wording
    figures = {"count": number(whole.count), "area": area(whole.covered_m2), "reviewed": number(whole.reviewed)}
    summary = [" ".join([tr(wording.total).format(**figures), *grade_counts(product, whole.grades)])]
    if totals.estimate and not filtered:
        summary.append(estimate_sentence(product, totals.estimate))
    coverage = tr("Analysed: {analysed}. Not analysed: {rest} of this map (hatched), where nothing is known.").format(
        analysed=area(whole.analysed_m2), rest=area(whole.not_analysed_m2)
    )
    caveat = [tr("These results are automatic."), tr(wording.reviewed).format(**figures), tr(wording.limits)]
    if filtered:
        caveat.append(tr("The layer is filtered: this is only a part of the result."))
    made_by = [f"{label}: {record.facts[label]}" for label in ("Imagery", "Model") if label in record.facts]
    now = QDateTime.currentDateTimeUtc().toString("yyyy-MM-dd HH:mm")
    return {
        "aftermap_title": title or tr("{subject}: situation report").format(subject=tr(wording.title)),
        "aftermap_date": tr("Report of {time} UTC").format(time=now),
        "aftermap_summary": "\n".join([*summary, coverage]),
        "aftermap_caveat": " ".join(caveat),
        "aftermap_credit": tr("Imagery: {credit}").format(credit=credit or tr("no credit given")),
        "aftermap_record": " ".join([record.headline, *made_by]),
    }


def table_rows(totals: Totals, most_districts: int) -> list[list[str]]:
    """List the headings, the total, then the districts. Those that do not fit share a row."""
    headings = [*map(grade_name, totals.grades)] or [tr(totals.product.wording.plural), tr("Their area (ha)")]
    rows = totals.districts[:most_districts]
    if rest := [tally for _, tally in totals.districts[most_districts:]]:
        rows.append((tr("Other districts ({count})").format(count=number(len(rest))), sum(rest, Tally())))
    if totals.elsewhere.count:
        rows.append((tr("Outside the districts"), totals.elsewhere))
    ground = sum((tally for _, tally in totals.districts), Tally())
    return [
        [tr("District"), *headings, tr("Reviewed"), tr("Ground not analysed")],
        [tr("Total"), *_figures(totals, totals.whole), _share_not_analysed(ground)],
        *([_shortened(name), *_figures(totals, tally), _share_not_analysed(tally)] for name, tally in rows),
    ]


def _figures(totals: Totals, tally: Tally) -> list[str]:
    """Format one row's figures, with a dash where nothing was analysed, since a zero would read as safe."""
    unseen = not tally.analysed_m2 and all(grade and not grade.analysed for grade in tally.grades)
    counts = [number(tally.grades[grade]) for grade in totals.grades]
    figures = counts or [number(tally.count), rounded(tally.covered_m2 / 1e4)]
    return [
        "\N{EN DASH}" if unseen and figure == number(0) else figure for figure in [*figures, number(tally.reviewed)]
    ]


def _share_not_analysed(tally: Tally) -> str:
    if not (ground := tally.analysed_m2 + tally.not_analysed_m2):
        return ""
    percent = 100 * tally.not_analysed_m2 / ground
    if tally.analysed_m2 and percent > 99:
        return f"> {number(99)}%"
    return f"< {number(1)}%" if 0.001 < percent < 1 else f"{number(percent)}%"


def _shortened(name: str) -> str:
    """Cut a long name in the middle, since neighbours' names often differ only at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
