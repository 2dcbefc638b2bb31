"""Real imagery in another band order gives its natural colours or a question, and ordinary imagery no question."""

import cv2
import numpy as np
import pytest
import rasterio
from aftermap.core.errors import InputError
from aftermap.core.options import Raster
from aftermap.tests.support.deliveries import as_measured
from aftermap.tests.support.synthetic import UTM, placed, write_raster

SCENES = [
    "landslide/hokkaido/train/images/10025.jpg",
    "damage/santa-rosa-wildfire/0089_post.tif",
    "damage/hurricane-harvey/0223_post.tif",
    "damage/mexico-earthquake/0022_post.tif",
]


def picture(path):
    with rasterio.open(path) as raster:
        return np.moveaxis(raster.read(), 0, -1)


def infrared(rgb):
    red, green, _ = np.moveaxis(rgb.astype(float), -1, 0)
    return (1.2 * green + 3 * np.maximum(green - red, 0) + 20).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("name", SCENES)
def test_unnamed_blue_first_bands_are_asked_about_and_either_answer_works(data, seen, tmp_path, name):
    rgb = picture(data / name)
    image = write_raster(tmp_path / "in.tif", rgb[..., ::-1])
    with pytest.raises(InputError, match=r"swapped.*give 3,2,1 in .*--bands.*give 1,2,3"):
        seen(image)
    assert (seen(image, bands=(3, 2, 1)).rgb == seen(Raster(str(image), (3, 2, 1))).rgb).all()
    assert (seen(image, bands=(1, 2, 3)).rgb[500:510] == rgb[500:510, :, ::-1]).mean() > 0.95


@pytest.mark.parametrize("name", SCENES[:3])  # Mexico's grey roofs have too little colour left after a stretch.
def test_blue_first_in_16_bits_is_asked_about(data, seen, tmp_path, name):
    with pytest.raises(InputError, match="swapped"):
        seen(write_raster(tmp_path / "in.tif", as_measured(picture(data / name))[..., ::-1]))


@pytest.mark.parametrize("name", SCENES)
def test_unnamed_infrared_is_refused(data, seen, tmp_path, name):
    rgb = picture(data / name)
    with pytest.raises(InputError, match=r"false colour.*Use imagery with red, green and blue"):
        seen(write_raster(tmp_path / "in.tif", np.dstack([infrared(rgb), rgb[..., :2]])))


def test_a_stack_of_band_files_takes_its_order_from_their_names(hills, seen, tmp_path):
    bands = ""
    for number, name in enumerate(("B02", "B03", "B04"), 1):
        write_raster(tmp_path / f"T48RVQ_{name}_10m.tif", hills.rgb[..., [3 - number]])
        source = (
            f'<SimpleSource><SourceFilename relativeToVRT="1">T48RVQ_{name}_10m.tif</SourceFilename></SimpleSource>'
        )
        bands += f'<VRTRasterBand dataType="Byte" band="{number}">{source}</VRTRasterBand>'
    place = f"<SRS>{UTM}</SRS><GeoTransform>{str(placed(0.8).to_gdal())[1:-1]}</GeoTransform>"
    (tmp_path / "stack.vrt").write_text(f'<VRTDataset rasterXSize="768" rasterYSize="768">{place}{bands}</VRTDataset>')
    assert (seen(tmp_path / "stack.vrt").rgb == hills.rgb).all()


@pytest.mark.parametrize("names", [("red", "green", "blue", "nir"), None])
def test_a_files_own_names_or_tags_outrank_a_display_in_infrared(hokkaido, seen, tmp_path, names):
    profile = {"photometric": "minisblack" if names else "rgb", "alpha": "no"}
    image = write_raster(tmp_path / "in.tif", np.dstack([hokkaido, infrared(hokkaido)]), **profile)
    if names:
        with rasterio.open(image, "r+") as raster:
            raster.descriptions = names
    assert (seen(Raster(str(image), (4, 1, 2))).rgb == hokkaido).all()


@pytest.mark.parametrize("event", ["g1", "g2", "g7"])
def test_imagery_with_almost_no_blue_reaches_the_network_unchanged(data, seen, tmp_path, event):
    files = sorted((data / "landslide/planet/train/images").glob(f"{event}*"))[:12]
    rgb = np.hstack([np.pad(cv2.imread(str(file), cv2.IMREAD_COLOR_RGB), ((0, 0), (0, 64), (0, 0))) for file in files])
    scene = seen(write_raster(tmp_path / "in.tif", rgb, placed(3)), mask_cloud=True)
    assert (scene.rgb == rgb)[scene.valid].all()
    assert scene.valid.mean() > 0.95 * rgb.any(axis=2).mean()
