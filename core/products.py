"""One record for each kind of map. Review, report, styling, the drop panel and evaluation read it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .provenance import Provenance
from .reviews import FIELD_TYPES, METHOD, MODEL_GRADE, REVIEWED

STYLES = Path(__file__).parents[1] / "resources" / "styles"
AREA = "area_m2"  # a field of every result, and of its analysed area
PERIMETER = "perim_m"


class Grade(NamedTuple):
    """One class of a product's features."""

    name: str  # as stored in the layer
    key: str  # the review panel's key for it
    affected: bool | None  # whether totals count it as hit; None if it does not say
    analysed: bool = True
    shown_at_zero: bool = True  # False if some models never give it, so that a zero would mislead
    colour: str = "#000000"  # as in the product's style, for maps and charts made without it
    column: str = ""  # the field of its count in a summary, if not `figure`. A Shapefile allows ten letters

    @property
    def figure(self) -> str:
        """Return the name of this grade's count among a job's figures."""
        return self.name.lower().replace(" ", "_")

    @property
    def flagged(self) -> bool:
        """Tell whether a feature of this grade is hit, or may be."""
        return self.analysed and self.affected is not False


class Wording(NamedTuple):
    """Whole phrases in English, so that each can be translated."""

    title: str
    singular: str
    plural: str
    score: str  # with {score}
    reject: str  # the review button. "Reject" alone could be read as "not damaged"
    total: str  # with {count}, and {area} if wanted
    reviewed: str  # with {reviewed} and {count}
    limits: str  # what the map cannot show
    estimate: str = ""  # with the fields of `sample.Estimate`. Without it, review offers no random sample
    hit_share: str = "Share of the analysed ground covered"  # what a summary's map shows


class Goal(NamedTuple):
    """One entry of the drop panel's list: a job, and which of its options take the dropped images."""

    label: str
    job: str
    after: str = "input"
    before: str = ""
    paired: bool = False  # the model sees both dates together, so only the ground that they share is mapped
    before_optional: bool = False
    # For the first estimate of a run's time, on two cores.
    model: str = ""  # the bundled model whose anchors set the size of a pixel
    seconds_a_megapixel: float = 0.2


@dataclass(frozen=True, eq=False)
class Product:
    name: str  # of its layer in a GeoPackage, and in that layer's metadata
    style: Path
    wording: Wording
    score_field: str
    least_sure_score: float = 0.0  # review starts with the scores nearest to this
    grade_field: str = ""
    grades: tuple[Grade, ...] = ()  # the worst first
    evaluator: str = "landslides.evaluation:evaluate_landslides"  # in the engine; this one suits any polygons
    refiner: str = ""  # in the engine: what learns from verdicts for `refine_result`
    goals: tuple[Goal, ...] = ()  # the first is also in a raster layer's context menu
    trainer: str = ""  # the job that learns from a reviewed result
    trainer_inputs: dict[str, str] = field(default_factory=dict)  # by its options: result, analysed, before or after
    colour: str = "#ff5000"  # of features without grades, as in the style
    type_field: str = ""  # a reviewer may set it to one of `types`
    types: tuple[str, ...] = ()
    # "module:function" in processing_provider. From a shape, its layer and the project to the fields that follow edits.
    measurer: str = ""
    measuring_job: str = ""  # the job that fills all measures, those that need a DEM too

    @property
    def fields(self) -> set[str]:
        """Return the fields that a layer needs to be reviewed and reported."""
        return {self.score_field, self.grade_field or METHOD, REVIEWED}

    @property
    def review_fields(self) -> dict[str, type]:
        """Return the fields that hold identities and verdicts, with their types. An upgrade adds the missing ones."""
        return FIELD_TYPES | ({MODEL_GRADE: str} if self.grades else {})

    def grade_named(self, text: object) -> Grade | None:
        """Look up a grade, whatever its case and spacing."""
        spelling = " ".join(str(text).lower().split())
        return next((grade for grade in self.grades if grade.name.lower() == spelling), None)


PRODUCTS: dict[str, Product] = {}


def register(product: Product) -> Product:
    PRODUCTS[product.name] = product
    return product


def goals() -> dict[Goal, Product]:
    return {goal: product for product in PRODUCTS.values() for goal in product.goals}


def identify(description: str, fields: Collection[str]) -> Product | None:
    """Return the product that a layer's description names, or else the one that its fields suggest.

    A Shapefile, an exported copy and a result of release 0.3.0 name none. A graded product is tried first, since its
    footprints can bring fields of any name.
    """
    named = Provenance.parse(description).product
    fitting = [each for each in PRODUCTS.values() if each.fields <= set(fields) and named in ("", each.name)]
    return max(fitting, key=lambda each: bool(each.grades), default=None)


def style_file(name: str) -> Path:
    """Return the QGIS style of a product, or of a supporting layer such as `analysed_area`."""
    return PRODUCTS[name].style if name in PRODUCTS else STYLES / f"{name}.qml"


LANDSLIDES = register(
    Product(
        "landslides",
        STYLES / "landslides.qml",
        Wording(
            title="Landslides",
            singular="Landslide",
            plural="Landslides",
            score="confidence {score}",
            reject="Not a landslide",
            total="Landslides mapped: {count}, covering {area}.",
            reviewed="A person has reviewed {reviewed} of the {count} landslides.",
            limits="Bare ground can be taken for a landslide, and slides under shadow or trees are missed.",
        ),
        score_field="confidence",
        refiner="refining.landslides:refine_landslides",
        goals=(
            Goal("Landslides", "map_landslides", model="landslide"),
            Goal("New landslides only", "map_landslides", before="before", model="landslide"),
        ),
        trainer="train_landslide_model",
        trainer_inputs={"images": "after", "landslides": "result", "area": "analysed"},
        measurer="results.inventory:measure_landslide",
        measuring_job="measure_landslides",
        type_field="ls_type",
        # Varnes's types of movement, with the usual kinds of slide and flow.
        types=(
            "Fall",
            "Topple",
            "Rotational slide",
            "Translational slide",
            "Debris flow",
            "Earth flow",
            "Rock avalanche",
            "Spread",
            "Complex",
        ),
    )
)

BUILDINGS = register(
    Product(
        "buildings",
        STYLES / "buildings.qml",
        Wording(
            title="Building damage",
            singular="Building",
            plural="Buildings",
            score="damage score {score}",
            reject="Not a building",
            total="Buildings: {count}.",
            reviewed="A person has reviewed {reviewed} of the {count} buildings.",
            limits="Buildings with no outline are not counted, nor is damage that does not show from above.",
            estimate="From a checked random sample of {size}: about {affected} of {population} analysed buildings "
            "are damaged or destroyed (95% interval {low} to {high}).",
            hit_share="Share of the analysed buildings damaged or destroyed",
        ),
        score_field="dmg_score",
        least_sure_score=0.5,
        # Copernicus EMS's field and grades.
        grade_field="damage_gra",
        grades=(
            Grade("Destroyed", "1", affected=True, shown_at_zero=False, colour="#be003c"),
            Grade("Damaged", "2", affected=True, colour="#f68c1f"),
            Grade("Possibly damaged", "3", affected=None, colour="#fff05a", column="possibly"),
            Grade("No visible damage", "4", affected=False, colour="#56b4e9", column="no_damage"),
            Grade("Not Analysed", "5", affected=None, analysed=False, colour="#bebebe", column="not_seen"),
        ),
        evaluator="damage.evaluation:evaluate_damage",
        refiner="refining.buildings:refine_buildings",
        goals=(
            Goal(
                "Building damage",
                "assess_damage",
                "post",
                "pre",
                True,
                before_optional=True,
                model="damage",
                seconds_a_megapixel=0.25,
            ),
        ),
        trainer="train_damage_model",
        trainer_inputs={"pre": "before", "post": "after", "footprints": "result"},
    )
)
