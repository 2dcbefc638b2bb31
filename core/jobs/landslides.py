"""The landslide jobs and their options."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Extent, Job, Kind, Options, Raster, option
from ..products import LANDSLIDES
from . import common

BUNDLED_MODEL = common.RESOURCES / "models" / "landslide"
TERMS = (
    "The bundled model was trained on non-commercial data. Its weights are under CC BY-NC-SA 4.0, "
    "not the plugin's GPL: they are for non-commercial use only."
)

PRESET_NAMES = ("quick", "paper")

_FOLDER_LAYOUT = "Folders named images (or image, or img) and masks (or mask), side by side, at any depth."
_FOLDER_GSD = "Metres for one pixel, for images that state none by georeferencing or in a folder's name (uav_0.2m)."


@dataclass(frozen=True)
class AdaptationOptions(Options):
    preset: str = option(
        Kind.CHOICE,
        "Preset",
        "quick suits a laptop. paper adapts and maps as the SCALAR paper does, with no guard, and is for a GPU.",
        "quick",
        choices=PRESET_NAMES,
        advanced=True,
    )
    method: str = option(
        Kind.CHOICE,
        "Adaptation method",
        "auto learns the scene's colours, in a moment. loc is SCALAR's self-training at the logit-Otsu boundary, "
        "which takes about a minute, and rsr adds margins that depend on the resolution. "
        "dacs (a fixed boundary) and otsu (the boundary alone, with no training) are the paper's controls.",
        "auto",
        choices=("auto", "loc", "rsr", "dacs", "otsu"),
        advanced=True,
    )
    guard: bool = option(
        Kind.BOOLEAN,
        "Guard the adaptation",
        "Keep the starting model unless adapting is likely to help.",
        True,
        advanced=True,
    )
    source: str | None = option(
        Kind.FOLDER,
        "Labelled set for adaptation",
        f"Used instead of the model's own chips. {_FOLDER_LAYOUT}",
        None,
        advanced=True,
    )
    source_gsd: float | None = common.gsd_option("Ground resolution of the labelled set", _FOLDER_GSD)
    seed: int = common.seed_option()
    device: str = common.device_option()

    @property
    def self_trains(self) -> bool:
        """Tell whether these options ask for SCALAR, and not only for a calibration to the scene's colours."""
        return self.method != "auto" or self.preset == "paper" or bool(self.source) or not self.guard


@dataclass(frozen=True)
class MapOptions(AdaptationOptions):
    input: Raster = option(Kind.RASTER, "Imagery", "A colour image taken after the event.", positional="IMAGE")
    adapt: bool = option(
        Kind.BOOLEAN,
        "Adapt to this image",
        "If the imagery is unlike what the model knows, learn its look first. The log says what was done.",
        True,
    )
    extent: Extent | None = common.extent_option()
    area: str | None = common.area_option()
    before: Raster | None = option(Kind.RASTER, "Pre-event imagery", "Keep only what is new since this image.", None)
    dem: Raster | None = option(
        Kind.RASTER, "Elevation (DEM)", "In metres. Adds slope and elevation, and drops polygons on flat ground.", None
    )
    threshold: float = option(
        Kind.NUMBER,
        "Threshold",
        "Lower finds more landslides, and more false alarms.",
        0.5,
        minimum=0.01,
        maximum=0.99,
        advanced=True,
    )
    min_area: float = option(
        Kind.NUMBER,
        "Smallest landslide",
        "In square metres. Smaller polygons are dropped.",
        50.0,
        minimum=0,
        advanced=True,
    )
    min_slope: float = option(
        Kind.NUMBER,
        "Least slope",
        "In degrees. With a DEM, a polygon with no part this steep is dropped.",
        10.0,
        minimum=0,
        maximum=90,
        advanced=True,
    )
    second_look: bool = option(
        Kind.BOOLEAN,
        "Look twice where unsure",
        "Gives steadier outlines. Where there are many small landslides, it takes up to twice as long.",
        True,
        advanced=True,
    )
    mask_cloud: bool = common.mask_cloud_option(
        "Cloud is not counted as analysed. Turn this off if snow, salt or glare is taken for it."
    )
    gsd: float | None = common.gsd_option()
    bands: tuple[int, ...] | None = common.bands_option()
    before_bands: tuple[int, ...] | None = common.bands_option("Red, green and blue bands of the pre-event imagery")
    model: str | None = common.model_option()
    exact: bool = common.exact_option()
    scheduler: str | None = common.scheduler_option()
    output: str = option(Kind.NEW_LAYER, "Landslides", "One polygon for each landslide.", layer=LANDSLIDES.name)
    analysed_area: str | None = common.analysed_area_option()
    probability: str | None = option(
        Kind.NEW_RASTER,
        "Landslide probability",
        "From 0 to 1, as a cloud-optimised GeoTIFF.",
        None,
        layer="probability",
    )
    report: str | None = option(
        Kind.NEW_REPORT,
        "Adaptation report",
        "Shows what adapting did, with sample tiles.",
        None,
    )


@dataclass(frozen=True)
class AdaptOptions(AdaptationOptions):
    input: tuple[Raster, ...] = option(
        Kind.RASTERS, "Imagery", "Colour images of one event, from one sensor.", positional="IMAGE"
    )
    model: str | None = common.model_option(advanced=False)
    gsd: float | None = common.gsd_option()
    bands: tuple[int, ...] | None = common.bands_option()
    output: str = option(Kind.NEW_FOLDER, "Adapted model", "A model folder, with the report in it.")
    report: str | None = option(Kind.NEW_REPORT, "Adaptation report", "A second copy of the report.", None)


@dataclass(frozen=True)
class TrainOptions(Options):
    images: tuple[Raster, ...] = option(Kind.RASTERS, "Imagery", "Rasters on which the landslides were mapped.", ())
    landslides: str | None = option(Kind.POLYGONS, "Mapped landslides", "The inventory for that imagery.", None)
    area: str | None = option(
        Kind.POLYGONS, "Mapped area", "Where the inventory is complete. Ground outside it teaches nothing.", None
    )
    folder: str | None = option(
        Kind.FOLDER, "Image and mask folders", f"Instead of the three above, or as well. {_FOLDER_LAYOUT}", None
    )
    gsd: float | None = common.gsd_option("Ground resolution of the folders", _FOLDER_GSD, advanced=False)
    steps: int | None = option(
        Kind.INTEGER,
        "Steps",
        "1,000 unless given, which take about ten minutes on two cores. The paper preset runs 30 epochs.",
        None,
        minimum=1,
        maximum=10**7,
    )
    preset: str = option(
        Kind.CHOICE,
        "Preset",
        "quick suits a laptop. paper is the SCALAR paper's recipe, from SegFormer-B2 at one anchor, and is for a GPU.",
        "quick",
        choices=PRESET_NAMES,
        advanced=True,
    )
    target_gsd: float | None = common.gsd_option(
        "Ground resolution to be mapped",
        "In metres. The paper preset trains at the nearest of the training set's resolutions. "
        "Unless given, the training set's median.",
    )
    model: str | None = common.model_option()
    architecture: str | None = option(
        Kind.TEXT,
        "Architecture",
        "Start from ImageNet weights, not from a model: LightFPN, LightUnet, or any of "
        "segmentation-models-pytorch's, such as Segformer or Unet.",
        None,
        advanced=True,
    )
    encoder: str | None = option(
        Kind.TEXT,
        "Encoder",
        "Goes with the architecture, such as mit_b2 or tu-resnet18. Downloaded once.",
        None,
        advanced=True,
    )
    batch: int | None = option(
        Kind.INTEGER,
        "Crops a step",
        "More is steadier, and slower. 12 unless given, or the paper's 16.",
        None,
        minimum=2,
        maximum=1024,
        advanced=True,
    )
    crop: int | None = option(
        Kind.INTEGER,
        "Crop size",
        "In pixels, rounded down to a multiple of 64. 192 unless given, or the paper's 512.",
        None,
        minimum=64,
        maximum=1024,
        advanced=True,
    )
    rate: float | None = option(
        Kind.NUMBER,
        "Learning rate",
        "The encoder's: 0.0002 unless given, and four times that for the rest. The paper's is 0.00006, and ten times.",
        None,
        minimum=1e-6,
        maximum=0.1,
        advanced=True,
    )
    seed: int = common.seed_option()
    bands: tuple[int, ...] | None = common.bands_option()
    device: str = common.device_option()
    output: str = option(
        Kind.NEW_FOLDER, "Trained model", "A model folder. It holds a few small crops of the imagery, for adaptation."
    )


MAP = Job(
    "map_landslides",
    "landslides",
    "Map landslides",
    "Outlines fresh landslides in a colour image from a drone, an aircraft or a satellite, with pixels from "
    "centimetres to 10 m (Sentinel-2).\n\n"
    "The map is automatic: check it against the imagery before acting on it. Quarries, river gravel and bare "
    f"rock can be taken for landslides, and slides in shadow or under trees are missed. "
    f"Thick cloud is left out of the analysed area.\n\n{TERMS}",
    MapOptions,
    "landslides.mapping:map_landslides",
    {"count": "Number of landslides", "landslide_m2": "Landslide area (m²)", "analysed_m2": "Analysed area (m²)"},
)

ADAPT = Job(
    "adapt_landslide_model",
    "adapt-landslides",
    "Adapt a landslide model",
    "Teaches a model the look of new imagery, with no labels, and saves it for 'Map landslides'. "
    "Adapt once, then map every image of the event with the same model.\n\n"
    "If adapting is unlikely to help, the starting model is saved unchanged. "
    f"The log and the report say which happened, and why.\n\n{TERMS} So are those of a model made from it.",
    AdaptOptions,
    "landslides.adapting:adapt_landslide_model",
    {
        "adapted": "Adapted (1) or kept (0)",
        "flagged_before": "Share of the sample flagged before",
        "flagged_after": "Share of the sample flagged after",
    },
)

TRAIN = Job(
    "train_landslide_model",
    "train-landslides",
    "Train a landslide model",
    "Trains a model on your own inventory: imagery with landslide polygons and the area that was mapped, "
    "or folders of images and masks.\n\n"
    "A fifth of the ground, in one piece, is held back to choose and score the model. "
    "If a run is interrupted, start it again with the same inputs and it resumes."
    f"\n\n{TERMS} So are those of a model made from it.",
    TrainOptions,
    "landslides.training:train_landslide_model",
    {"validation_iou": "IoU on the held-back ground", "starting_iou": "The starting model's IoU there"},
)
