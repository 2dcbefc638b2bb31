"""The words and the tables of a briefing."""

from __future__ import annotations

from dataclasses import dataclass, field

from qgis.PyQt.QtCore import QDateTime

from ...core.provenance import Provenance
from ...core.summary import totals as t
from ...core.summary.totals import Figure, Tally, Totals
from ..results.sample import Estimate
from ..results.wording import PHRASES, estimate_sentence, number
from ..translation import tr

Table = list[list[str]]  # the headings first


@dataclass(frozen=True)
class Briefing:
    totals: Totals
    previous: Totals | None
    record: Provenance
    estimate: Estimate | None
    event: str
    version: int
    credit: str
    warnings: list[str]
    time: str = field(default_factory=lambda: QDateTime.currentDateTimeUtc().toString("yyyy-MM-dd HH:mm"))

    @property
    def title(self) -> str:
        return self.event or tr("{subject}: situation report").format(subject=tr(self.totals.product.wording.title))

    def stamp(self, page: int) -> str:
        text = tr("Version {version}, of {time} UTC. Page {page}.")
        return text.format(version=number(self.version), time=self.time, page=number(page))

    def variables(self, page: int, part: Tally | None, has_headlines: bool) -> dict[str, str]:
        """Return a map page's texts, by the names of the layout's variables. `part` is None on the overview."""
        totals = self.totals
        summary = [] if has_headlines else [PHRASES.sentence(totals, part)]
        if part:
            text = tr("Analysed: {area}. Not analysed: {rest}. Nothing is known about hatched ground.")
            summary.append(text.format(area=PHRASES.value(t.ANALYSED, part), rest=PHRASES.value(t.NOT_ANALYSED, part)))
        else:
            summary += [tr("Under each figure is its change since the last version.")] * bool(
                self.previous and has_headlines
            )
            summary += (
                [estimate_sentence(totals.product, self.estimate)] if self.estimate and not totals.is_part else []
            )
            summary.append(PHRASES.coverage(totals))
        made_by = [
            f"{label}: {self.record.facts[label]}" for label in ("Imagery", "Model") if label in self.record.facts
        ]
        return {
            "aftermap_title": f"{part.name} | {self.title}" if part else self.title,
            "aftermap_date": f"{self.stamp(page)} {PHRASES.dates(totals)}",
            "aftermap_summary": " ".join(summary),
            "aftermap_caveat": PHRASES.caveat(totals, part),
            "aftermap_credit": tr("Imagery: {credit}").format(credit=self.credit or tr("no credit given")),
            "aftermap_record": " ".join([self.record.headline, *made_by, tr("Borders imply no endorsement.")]),
        }

    def headline_changes(self) -> list[str]:
        """Return how each of the overview's figures differs from the last version's, if there is one."""
        then, figures = self.previous, PHRASES.main_figures(self.totals)
        return [_change(each, then.whole, self.totals.whole) for each in figures] if then else []

    def merge_notes(self) -> list[str]:
        return [
            f"{label}: {self.record.facts[label]}" for label in ("Merged from", "Changes") if label in self.record.facts
        ]

    def changes(self) -> list[Table]:
        """Return the totals then and now, and the change in each district that has one."""
        if not (previous := self.previous):
            return []
        then, now = previous.whole, self.totals.whole
        shown = {*PHRASES.main_figures(previous), *PHRASES.main_figures(self.totals), t.REVIEWED, t.ANALYSED}
        figures = [each for each in t.figures_of(self.totals.product) if each in shown]
        whole = [["", tr("Last version"), tr("Now"), tr("Change")]]
        whole += [[tr(f.label), PHRASES.value(f, then), PHRASES.value(f, now), _change(f, then, now)] for f in figures]
        earlier, later = ({each.name: each for each in totals.zones} for totals in (previous, self.totals))
        pairs = (
            (name, earlier.get(name, Tally(name, {})), later.get(name, Tally(name, {}))) for name in later | earlier
        )
        rows = [[name, *(_change(each, was, is_now) for each in figures)] for name, was, is_now in pairs]
        rows = [row for row in rows if set(row[1:]) != {_SAME} and self.totals.by_district]
        return [whole, *([[[tr("District"), *(tr(each.label) for each in figures)], *rows]] if rows else [])]

    def areas_table(self) -> Table:
        figures = [*PHRASES.main_figures(self.totals, self.totals.areas[0]), t.REVIEWED, t.ANALYSED]
        rows = ([area.name, *(PHRASES.value(each, area) for each in figures)] for area in self.totals.areas)
        return [["", *(tr(each.label) for each in figures)], *rows]


_SAME = "="


def _change(figure: Figure, then: Tally, now: Tally) -> str:
    difference = round((now[figure] or 0) - (then[figure] or 0), 1)
    amount = PHRASES.value(figure, Tally("", {figure.name: abs(difference)}))
    return _SAME if abs(difference) < 0.5 else ("+" if difference > 0 else "\N{MINUS SIGN}") + amount
