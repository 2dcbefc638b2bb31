"""The words and the table of a situation report."""

from __future__ import annotations

from qgis.PyQt.QtCore import QDateTime

from ..results.layers import DESTROYED, GRADES, NOT_ANALYSED, ResultKind
from ..results.wording import area, estimate_sentence, grade_name, number, rounded
from ..translation import tr
from .totals import Tally, Totals

_LONGEST_NAME = 32


def shown_grades(totals: Totals) -> list[str | None]:
    """Not every model can say "Destroyed", so a nought there could mislead."""
    grades: list[str | None] = [*GRADES, None]
    return [grade for grade in grades if totals.whole.grades[grade] or grade not in (DESTROYED, None)]


def report_texts(totals: Totals, title: str, credit: str, record: str, filtered: bool) -> dict[str, str]:
    """By the names of the layout's variables."""
    whole = totals.whole
    if totals.kind is ResultKind.LANDSLIDES:
        title = title or tr("Landslides: situation report")
        findings = tr("Landslides mapped: {count}, covering {area}.").format(
            count=number(whole.count), area=area(whole.landslide_m2)
        )
        checked = tr("These results are automatic. A person has reviewed {reviewed} of the {count} landslides.")
        limits = tr("Bare ground can be taken for a landslide, and slides under shadow or trees are missed.")
    else:
        title = title or tr("Building damage: situation report")
        grades = [f"{grade_name(grade)}: {number(whole.grades[grade])}." for grade in shown_grades(totals)]
        # A line that ended in "Not" would make the next begin "Analysed: 0".
        grades = [grade.replace(" ", "\N{NO-BREAK SPACE}") for grade in grades]
        findings = " ".join([tr("Buildings: {count}.").format(count=number(whole.count)), *grades])
        checked = tr("These results are automatic. A person has reviewed {reviewed} of the {count} buildings.")
        limits = tr("Buildings with no outline are not counted, nor is damage that does not show from above.")
    coverage = tr("Analysed: {analysed}. Not analysed: {rest} of this map (hatched), where nothing is known.").format(
        analysed=area(whole.analysed_m2), rest=area(whole.not_analysed_m2)
    )
    caveat = [checked.format(reviewed=number(whole.reviewed), count=number(whole.count)), limits]
    if filtered:
        caveat.append(tr("The layer is filtered: this is only a part of the result."))
    summary = [findings, *([estimate_sentence(totals.estimate)] if totals.estimate and not filtered else []), coverage]
    made_by = [line for line in record.splitlines() if line.startswith(("Automatic extraction", "Imagery:", "Model:"))]
    now = QDateTime.currentDateTimeUtc().toString("yyyy-MM-dd HH:mm")
    return {
        "aftermap_title": title,
        "aftermap_date": tr("Report of {time} UTC").format(time=now),
        "aftermap_summary": "\n".join(summary),
        "aftermap_caveat": " ".join(caveat),
        "aftermap_credit": tr("Imagery: {credit}").format(credit=credit or tr("no credit given")),
        "aftermap_record": " ".join(made_by),
    }


def table_rows(totals: Totals, most_districts: int) -> list[list[str]]:
    """The headings, the total, then the districts. Those that do not fit share a row."""
    if totals.kind is ResultKind.LANDSLIDES:
        headings = [tr("Landslides"), tr("Their area (ha)")]
    else:
        headings = [grade_name(grade) for grade in shown_grades(totals)]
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
    """A dash where nothing was looked at, since a nought would read as safe."""
    unseen = not tally.analysed_m2 and tally.count == tally.grades[NOT_ANALYSED]
    if totals.kind is ResultKind.LANDSLIDES:
        figures = [number(tally.count), rounded(tally.landslide_m2 / 1e4)]
    else:
        figures = [number(tally.grades[grade]) for grade in shown_grades(totals)]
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
    """In the middle, since neighbours' names often differ only at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
