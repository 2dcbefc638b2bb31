"""The figures of a summary, and the record that carries them from the engine to whatever shows them."""

from __future__ import annotations

import enum
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..products import PRODUCTS, Grade, Product

ZONE = "zone"  # the field with the name of a district or a hexagon
OUTSIDE = "Outside the districts"  # the name of the row for what lies in none
STATUS = "status"  # a facility's field, with one of these
HIT, POSSIBLY_HIT, UNKNOWN, NOT_HIT = STATUSES = ("Hit", "Possibly hit", "Not analysed", "Not hit")
STATUS_COLOURS = dict(zip(STATUSES, ("#be003c", "#fff05a", "#bebebe", "#ffffff")))
ROAD_COLOUR = "#e000e0"
OTHER_GRADE = Grade("Other", "", affected=None)  # stands for any value that is not one of the product's


class Unit(enum.Enum):
    COUNT = enum.auto()
    SQUARE_METRES = enum.auto()
    METRES = enum.auto()
    PERCENT = enum.auto()
    DENSITY = enum.auto()
    ESTIMATE = enum.auto()


class Figure(NamedTuple):
    name: str  # in a `Tally`, and among a job's figures
    column: str  # in a layer. A Shapefile allows ten letters
    label: str
    unit: Unit = Unit.COUNT
    colour: str = ""


REVIEWED = Figure("reviewed", "reviewed_n", "Reviewed by a person")
COVERED = Figure("covered_m2", "hit_area", "Area covered", Unit.SQUARE_METRES)
HIT_SHARE = Figure("hit_percent", "hit_pc", "Share hit", Unit.PERCENT)
DENSITY = Figure("hit_per_km2", "hit_km2", "Number hit for each km² analysed", Unit.DENSITY)
ANALYSED = Figure("analysed_m2", "seen_area", "Ground analysed", Unit.SQUARE_METRES)
ANALYSED_SHARE = Figure("analysed_percent", "seen_pc", "Share of the ground analysed", Unit.PERCENT)
NOT_ANALYSED = Figure("not_analysed_m2", "unseen_m2", "Area not analysed", Unit.SQUARE_METRES)
NOT_ANALYSED_SHARE = Figure("not_analysed_percent", "unseen_pc", "Ground not analysed", Unit.PERCENT)
ROAD_CUT = Figure("road_cut_m", "road_cut_m", "Road cut", Unit.METRES)
ROAD_CUTS = Figure("road_cuts", "road_cuts", "Places where a road is cut")
ROAD_UNSEEN = Figure("road_not_analysed_m", "road_unk_m", "Road not analysed", Unit.METRES)
BUILDINGS_HIT = Figure("buildings_hit_count", "bldg_hit", "Buildings hit")
BUILDINGS_UNSEEN = Figure("buildings_not_analysed", "bldg_unk", "Buildings not analysed")
FACILITIES_HIT = Figure("facilities_hit", "fac_hit", "Facilities hit")
FACILITIES_MAYBE = Figure("facilities_possibly_hit", "fac_maybe", "Facilities possibly hit")
FACILITIES_UNSEEN = Figure("facilities_not_analysed", "fac_unk", "Facilities not analysed")
PEOPLE = Figure("people", "people", "People in the affected area (estimate)", Unit.ESTIMATE)

GROUND = (ANALYSED, ANALYSED_SHARE, NOT_ANALYSED, NOT_ANALYSED_SHARE)
HITS = (ROAD_CUT, BUILDINGS_HIT, FACILITIES_HIT, PEOPLE)
UNSEEN = (ROAD_UNSEEN, BUILDINGS_UNSEEN, FACILITIES_UNSEEN)
IMPACT = (ROAD_CUT, ROAD_CUTS, BUILDINGS_HIT, FACILITIES_HIT, FACILITIES_MAYBE, PEOPLE, *UNSEEN)


def count_figure(product: Product) -> Figure:
    return Figure("count", "count", product.wording.plural, colour="" if product.grades else product.colour)


def grade_figure(grade: Grade) -> Figure:
    return Figure(grade.figure, grade.column or grade.figure, grade.name, colour=grade.colour)


def all_grades(product: Product) -> tuple[Grade, ...]:
    return (*product.grades, OTHER_GRADE) if product.grades else ()


def figures_of(product: Product) -> list[Figure]:
    """List every figure that a summary of the product can have, in the order of its columns."""
    kinds = [*map(grade_figure, all_grades(product))] or [COVERED]
    share = HIT_SHARE._replace(label=product.wording.hit_share)
    return [count_figure(product), *kinds, share, DENSITY, REVIEWED, *GROUND, *IMPACT]


@dataclass
class Tally:
    """The figures of one piece of ground. One is None where nothing was analysed, since a zero would read as safe."""

    name: str
    figures: dict[str, Any]
    box: list[float] = field(default_factory=list)  # around its mapped part, in the result's CRS

    def __getitem__(self, figure: Figure) -> Any:
        return self.figures.get(figure.name)


@dataclass
class Case:
    """One of the worst features."""

    number: int  # its place in the order of every export, from 1
    grade: str  # empty if the product has none
    reviewed: bool
    square_metres: float
    zone: str
    degrees: list[float]  # longitude and latitude
    outline: str  # WKT, in the result's CRS


@dataclass
class Totals:
    product_name: str
    whole: Tally
    zones: list[Tally] = field(default_factory=list)  # those that the map reaches, the worst hit first
    outside: Tally | None = None  # what lies in no district
    unreached: list[str] = field(default_factory=list)  # the names of the districts that the map does not reach
    by_district: bool = False  # or else by hexagon
    areas: list[Tally] = field(default_factory=list)  # pieces of the map that lie far apart, the worst hit first
    # Of features without grades: the bounds of each class of size in square metres, and its count.
    sizes: list[list[float]] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    dates: dict[str, list[str]] = field(default_factory=dict)  # the first and the last, by "before" and "after"
    rejected: int = 0
    is_part: bool = False  # of a result that was filtered, selected from or cut to an extent

    @property
    def product(self) -> Product:
        return PRODUCTS[self.product_name]

    @property
    def grades(self) -> list[Grade]:
        """List the grades that tables and legends show."""
        shown = [each for each in self.product.grades if each.shown_at_zero]
        return [each for each in all_grades(self.product) if each in shown or self.whole.figures.get(each.figure)]

    @property
    def figures(self) -> list[Figure]:
        """List the figures that this summary has, less the grades that it does not show."""
        hidden = {each.figure for each in all_grades(self.product) if each not in self.grades}
        return [each for each in figures_of(self.product) if each.name in self.whole.figures.keys() - hidden]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Totals:
        tallies = {name: [Tally(**each) for each in stored[name]] for name in ("zones", "areas")}
        single = {name: stored[name] and Tally(**stored[name]) for name in ("whole", "outside")}
        values: dict[str, Any] = stored | tallies | single | {"cases": [Case(**each) for each in stored["cases"]]}
        return cls(**values)
