"""One generated scene, served on loopback as XYZ, WMTS, WMS and a COG, against the same scene as a file."""

import math
import tempfile

import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingAlgRunnerTask,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest

HALF_WORLD = math.pi * 6378137
# Three tiles a side, at a zoom whose pixels are 0.8 m on the ground at this latitude.
ZOOM, COLUMN, ROW = 17, 70000, 45600
TILE = 2 * HALF_WORLD / 2**ZOOM
WEST, NORTH = COLUMN * TILE - HALF_WORLD, HALF_WORLD - ROW * TILE
SCENE = QgsRectangle(WEST, NORTH - 3 * TILE, WEST + 3 * TILE, NORTH)
MERCATOR = QgsCoordinateReferenceSystem("EPSG:3857")
PUBLISH = f"""
import sys, cv2, numpy, rasterio
from pathlib import Path
from aftermap.tests.support.scenery import landslide_scene
folder, rgb = Path(sys.argv[1]), landslide_scene(768, seed=1)[0]
def write(name, pixels, driver="GTiff", **more):
    grid = dict(crs="EPSG:3857", transform=rasterio.Affine({TILE / 256}, 0, {WEST}, 0, -{TILE / 256}, {NORTH}))
    height, width, count = pixels.shape
    with rasterio.open(folder / name, "w", driver, width, height, count, dtype=pixels.dtype, **grid, **more) as file:
        file.write(numpy.moveaxis(pixels, -1, 0))
        if pixels.dtype == "uint16":
            file.descriptions = "blue", "green", "red", "nir"
def tile(name, zoom, column, row, pixels):
    (folder / f"{{name}}/{{zoom}}/{{column}}").mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / f"{{name}}/{{zoom}}/{{column}}/{{row}}.png"), pixels[..., ::-1])
write("hills.tif", rgb)
write("paler.tif", (rgb * 0.8 + 30).astype("uint8"), "COG")
write("wide.tif", numpy.tile(rgb, (5, 5, 1)), "COG", blocksize=256)
write("bgrn.tif", rgb[..., [2, 1, 0, 1]].astype("uint16"), "COG")
left_half = numpy.broadcast_to(numpy.uint8(255) * (numpy.arange(768) < 384), (768, 768))
write("holed.tif", numpy.dstack([rgb, left_half]), "COG", compress="JPEG")
for down in range(3):
    for across in range(3):
        part = rgb[down * 256:, across * 256:][:256, :256]
        tile("tiles", {ZOOM}, {COLUMN} + across, {ROW} + down, part)
        tile("blank", {ZOOM}, {COLUMN} + across, {ROW} + down, part * 0 + 204 if down == across == 1 else part)
# Terrarium's green is metres: this ground climbs one for each pixel.
ramp = numpy.zeros((256, 256, 3), "uint8") + numpy.uint8([128, 0, 0])
ramp[..., 1] = numpy.arange(256)
tile("terrain", {ZOOM - 4}, {COLUMN // 16}, {ROW // 16}, ramp)
"""
WMS = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms" xmlns:xlink="http://www.w3.org/1999/xlink">
<Service><Name>WMS</Name><Title>Test</Title></Service><Capability><Request><GetMap><Format>image/png</Format>
<DCPType><HTTP><Get><OnlineResource xlink:href="{url}/wms.xml?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>hills</Name><Title>Hills</Title><CRS>EPSG:3857</CRS><CRS>CRS:84</CRS>
<BoundingBox CRS="EPSG:3857" minx="-2e7" miny="-2e7" maxx="2e7" maxy="2e7"/>
<BoundingBox CRS="CRS:84" minx="-180" miny="-85" maxx="180" maxy="85"/></Layer></Capability></WMS_Capabilities>"""
WMTS = """<Capabilities version="1.0.0" xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1">
<Contents><Layer><ows:Identifier>hills</ows:Identifier><Style><ows:Identifier>default</ows:Identifier></Style>
<Format>image/png</Format><TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile" template="{url}/tiles/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"/>
</Layer><TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
<TileMatrix><ows:Identifier>{zoom}</ows:Identifier><ScaleDenominator>{scale}</ScaleDenominator>
<TopLeftCorner>-{half} {half}</TopLeftCorner><TileWidth>256</TileWidth><TileHeight>256</TileHeight>
<MatrixWidth>{tiles}</MatrixWidth><MatrixHeight>{tiles}</MatrixHeight></TileMatrix></TileMatrixSet></Contents></Capabilities>"""


@pytest.fixture(scope="module")
def site(serve, in_engine, tmp_path_factory):
    site = serve(tmp_path_factory.mktemp("site"))
    in_engine(PUBLISH, site.folder)
    (site.folder / "wms.xml").write_text(WMS.format(url=site.url))
    matrix = {"zoom": ZOOM, "scale": TILE / 256 / 0.00028, "half": HALF_WORLD, "tiles": 2**ZOOM}
    (site.folder / "WMTSCapabilities.xml").write_text(WMTS.format(url=site.url, **matrix))
    return site


@pytest.fixture(autouse=True)
def no_faults(site):
    site.reset()


def xyz(site, name="tiles", key="hidden", zoom=ZOOM):
    """QGIS caches tiles by their address, so a test with faults has a key of its own."""
    return f"type=xyz&zmax={zoom}&url={site.url}/{name}/%7Bz%7D/%7Bx%7D/%7By%7D.png?key%3D{key}"


def source(site, kind):
    common = "layers=hills&styles=default&format=image/png"
    return {
        "xyz": xyz(site),
        "wmts": f"{common}&crs=EPSG:3857&tileMatrixSet=web&url={site.url}/WMTSCapabilities.xml",
        "wms": f"{common}&crs=EPSG:3857&url={site.url}/wms.xml",
        "wms in degrees": f"{common}&crs=CRS:84&url={site.url}/wms.xml",
    }[kind]


def extent(box=SCENE):
    return f"{box.xMinimum()},{box.xMaximum()},{box.yMinimum()},{box.yMaximum()} [EPSG:3857]"


def run(image, feedback=None, **more):
    outputs = dict.fromkeys(("OUTPUT", "ANALYSED_AREA"), "TEMPORARY_OUTPUT")
    parameters = {"INPUT": image, "EXTENT": extent(), **outputs, **more}
    return processing.run("aftermap:map_landslides", parameters, feedback=feedback)


def shape(layer):
    whole = QgsGeometry.unaryUnion([feature.geometry() for feature in layer.getFeatures()])
    whole.transform(QgsCoordinateTransform(layer.crs(), MERCATOR, QgsProject.instance()))
    return whole


def agreement(result, expected):
    ours, theirs = shape(result["OUTPUT"]), shape(expected["OUTPUT"])
    return ours.intersection(theirs).area() / ours.combine(theirs).area()


@pytest.fixture(scope="module")
def expected(site):
    return run(str(site.folder / "hills.tif"))


@pytest.mark.parametrize("kind", ["xyz", "wmts", "wms", "wms in degrees"])
def test_a_web_layer_gives_the_map_that_the_file_gives(site, expected, feedback, kind):
    result = run(QgsRasterLayer(source(site, kind), "Hills: after", "wms"), feedback, RESOLUTION=0.8)
    assert agreement(result, expected) > 0.85
    assert result["ANALYSED_M2"] == pytest.approx(expected["ANALYSED_M2"], rel=0.02)
    assert "is missing" not in feedback.textLog()
    assert "Fetching Hills: after" in feedback.textLog() and "pixels of 0.8 m" in feedback.textLog()


def test_tiles_are_never_passed_off_as_finer_than_they_are(site, feedback):
    run(f"wms://{xyz(site)}", feedback, RESOLUTION=0.1)
    assert "pixels of 0.8 m" in feedback.textLog()


@pytest.mark.parametrize("fault", [404, 500, "portal", "blank"])
def test_a_missing_tile_is_not_analysed(site, expected, feedback, fault):
    if fault != "blank":
        site.reset({f"{COLUMN + 1}/{ROW + 1}.png": fault})
    result = run(f"wms://{xyz(site, 'blank' if fault == 'blank' else 'tiles', fault)}", feedback)
    hole = QgsGeometry.fromRect(SCENE.buffered(-TILE - 3))
    assert not shape(result["ANALYSED_AREA"]).intersects(hole) and not shape(result["OUTPUT"]).intersects(hole)
    assert result["ANALYSED_M2"] == pytest.approx(expected["ANALYSED_M2"] * 8 / 9, rel=0.01)
    assert "11% of what was asked of web layer is missing or blank" in feedback.textLog()


def test_a_map_servers_white_is_not_ground(site, expected):
    result = run(f"wms://{source(site, 'wms')}", EXTENT=extent(SCENE.buffered(TILE)), RESOLUTION=0.8)
    assert result["ANALYSED_M2"] == pytest.approx(expected["ANALYSED_M2"], rel=0.02)


def test_a_server_with_nothing_is_an_error(site):
    with pytest.raises(QgsProcessingException, match=r"gave nothing for this area at 0\.4 m"):
        run(f"wms://{xyz(site, zoom=20)}")


@pytest.mark.parametrize("kind", ["xyz", "wmts", "wms"])
@pytest.mark.parametrize("box", [None, "-180,180,-90,90 [EPSG:4326]"])
def test_the_world_is_refused_before_anything_is_fetched(site, kind, box):
    with pytest.raises(QgsProcessingException, match="the limit for a web layer"):
        run(f"wms://{source(site, kind)}", EXTENT=box)
    assert not [request for request in site.requests if ".png" in request or "GetMap" in request]


def test_polygons_or_a_file_bound_the_request(site, expected):
    web = f"wms://{xyz(site)}"
    assert run(web, EXTENT=None, AREA=expected["ANALYSED_AREA"])["COUNT"] == expected["COUNT"]
    assert run(str(site.folder / "hills.tif"), EXTENT=None, BEFORE=web)["COUNT"] == 0


@pytest.mark.parametrize("dates", [("file", "xyz"), ("xyz", "cog"), ("file", "wms")])
def test_a_building_on_a_missing_tile_is_not_analysed(site, project, dates):
    site.reset({f"{COLUMN + 1}/{ROW + 1}.png": 404})
    layers = {
        "xyz": f"wms://{xyz(site, key='damage')}",
        "wms": f"wms://{source(site, 'wms')}",
        "file": str(site.folder / "paler.tif"),
        "cog": f"/vsicurl/{site.url}/paler.tif",
    }
    houses = project.addMapLayer(QgsVectorLayer("Polygon?crs=EPSG:3857", "houses", "memory"))
    for tiles in (0.5, 1.5, 2.5):
        house = QgsFeature()
        house.setGeometry(QgsGeometry.fromPointXY(QgsPointXY(WEST + tiles * TILE, NORTH - tiles * TILE)).buffer(10, 1))
        houses.dataProvider().addFeature(house)
    houses.updateExtents()
    parameters = {"PRE": layers[dates[0]], "POST": layers[dates[1]], "FOOTPRINTS": houses, "OUTPUT": "TEMPORARY_OUTPUT"}
    graded = processing.run("aftermap:assess_damage", parameters)["OUTPUT"].getFeatures()
    assert [each["damage_gra"] == "Not Analysed" for each in graded] == [False, "xyz" in dates, False]


def test_polygons_can_leave_the_project_during_the_fetch(site, expected, project, feedback):
    area = project.addMapLayer(expected["ANALYSED_AREA"].materialize(QgsFeatureRequest()))
    feedback.progressChanged.connect(project.removeAllMapLayers, Qt.ConnectionType.DirectConnection)
    assert run(f"wms://{xyz(site)}", feedback, AREA=area.id())["COUNT"] == expected["COUNT"]


def test_terrain_tiles_are_a_dem(site):
    dem = f"wms://interpretation=terrariumterrain&{xyz(site, 'terrain', zoom=ZOOM - 4)}"
    slopes = [
        feature["slope_deg"] for feature in run(f"wms://{xyz(site)}", DEM=dem, MIN_SLOPE=0)["OUTPUT"].getFeatures()
    ]
    assert slopes and slopes == pytest.approx([math.degrees(math.atan(1 / (16 * 0.8)))] * len(slopes), abs=0.3)


def test_adapting_takes_web_layers_too(site, feedback):
    parameters = {
        "INPUT": [f"wms://{xyz(site)}"],
        "EXTENT": extent(SCENE.buffered(-TILE)),
        "OUTPUT": "TEMPORARY_OUTPUT",
    }
    assert processing.run("aftermap:adapt_landslide_model", parameters, feedback=feedback)["ADAPTED"] == 0
    assert "Fetching web layer" in feedback.textLog()


def test_cancel_while_fetching_leaves_nothing(site, feedback, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    feedback.progressChanged.connect(feedback.cancel, Qt.ConnectionType.DirectConnection)
    assert run(f"wms://{xyz(site, key='cancel')}", feedback, EXTENT=extent(SCENE.buffered(20 * TILE))) == {}
    assert len(set(site.requests)) < 100 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("stalled", [False, True])
def test_a_task_fetches_and_can_be_cancelled_while_the_server_hangs(
    site, expected, context, feedback, tmp_path, stalled
):
    site.reset({f"{COLUMN}/{ROW}.png": "stall"} if stalled else {})
    layer = context.project().addMapLayer(QgsRasterLayer(xyz(site, key=f"task{stalled}"), "Hills", "wms"))
    algorithm = QgsApplication.processingRegistry().algorithmById("aftermap:map_landslides")
    parameters = {"INPUT": layer.id(), "EXTENT": extent(), "OUTPUT": str(tmp_path / "out.gpkg")}
    task, ended = QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback), []
    task.executed.connect(lambda _, results: ended.append(results))
    QgsApplication.taskManager().addTask(task)
    while not ended:
        if stalled and any(f"{COLUMN}/{ROW}.png" in request for request in site.requests):
            feedback.cancel()
        QTest.qWait(50)
    assert ended[0].get("COUNT") == (None if stalled else expected["COUNT"])


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_a_cog_is_read_in_part(site, expected, prefix):
    result = run(f"{prefix}{site.url}/wide.tif?case={len(prefix)}")
    assert agreement(result, expected) > 0.9
    spans = [request.rpartition("bytes=")[2].split("-") for request in site.requests if "bytes=" in request]
    assert 0 < sum(int(last) - int(first) for first, last in spans) < (site.folder / "wide.tif").stat().st_size / 2


@pytest.mark.parametrize(("name", "share"), [("wide.tif", 1), ("bgrn.tif", 1), ("holed.tif", 0.5)])
def test_a_cog_at_a_coarser_resolution_keeps_its_bands_and_its_mask(site, expected, feedback, name, share):
    result = run(f"/vsicurl/{site.url}/{name}?a=1&b=2", feedback, RESOLUTION=1.6)
    assert "GSD 1.6 m" in feedback.textLog()
    assert result["ANALYSED_M2"] == pytest.approx(expected["ANALYSED_M2"] * share, rel=0.02)
    assert agreement(result, expected) > 0.7 or share < 1


def test_the_engine_streams_through_the_proxy_of_qgis(site, expected, use_proxy, project):
    layer = QgsRasterLayer(f"/vsicurl/{site.url}/hills.tif?proxied")
    site.reset({"proxy": "me:p@ss/word"})
    use_proxy(site.port, "me", "p@ss/word")
    assert run(layer)["COUNT"] == expected["COUNT"]
    assert any(request.startswith("http://") for request in site.requests)


def test_the_engine_trusts_what_qgis_trusts(site, expected, serve, trust, tmp_path):
    """Through a VRT, so that only the engine has to reach the server."""
    mosaic, file = tmp_path / "mosaic.vrt", str(site.folder / "hills.tif")
    gdal.Translate(str(mosaic), file)
    mosaic.write_text(mosaic.read_text().replace(file, f"/vsicurl/{serve(site.folder, tls=True).url}/hills.tif"))
    with pytest.raises(QgsProcessingException, match=r"mosaic\.vrt"):
        run(str(mosaic))
    trust()
    assert run(str(mosaic))["COUNT"] == expected["COUNT"]


@pytest.mark.parametrize("kind", ["xyz", "cog", "coarser cog"])
def test_no_key_reaches_the_result_or_the_log(site, project, context, feedback, tmp_path, kind):
    image = f"wms://{xyz(site)}" if kind == "xyz" else f"/vsicurl/{site.url}/hills.tif?key=hid.den/hidden"
    parameters = {"INPUT": image, "EXTENT": extent(), "OUTPUT": str(tmp_path / "out.gpkg")}
    parameters["RESOLUTION"] = 1.6 if kind == "coarser cog" else None
    processing.runAndLoadResults("aftermap:map_landslides", parameters, feedback, context)
    (group,) = project.layerTreeRoot().findGroups()
    assert group.name() == f"Map landslides: {'web layer' if kind == 'xyz' else 'hills'}"
    assert "hidden" not in feedback.textLog() and b"hidden" not in (tmp_path / "out.gpkg").read_bytes()


@pytest.mark.parametrize("form", ["/vsicurl/{}/a.tif?key=hidden", "wms://password=hidden&layers=a&url={}/absent"])
def test_an_address_that_does_not_open_is_not_repeated(site, form):
    with pytest.raises(QgsProcessingException, match="'Imagery' cannot be opened on its server") as raised:
        run(form.format(site.url))
    assert "hidden" not in str(raised.value)


def test_qgis_process(qgis_process, site, expected, tmp_path):
    parameters = {"INPUT": f"wms://{xyz(site)}", "EXTENT": extent(), "OUTPUT": tmp_path / "out.gpkg"}
    assert qgis_process("aftermap:map_landslides", **parameters)["COUNT"] == expected["COUNT"]
