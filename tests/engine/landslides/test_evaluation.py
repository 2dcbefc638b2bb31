import numpy as np
import pytest
import shapely
from aftermap.core.errors import InputError
from aftermap.tests.support.synthetic import placed, write_raster


def box(x, y, width, height):
    return shapely.box(480_000 + x, 3_000_000 - y - height, 480_000 + x + width, 3_000_000 - y)


def test_figures_worked_out_by_hand(run, save_polygons, tmp_path):
    reference = save_polygons(
        "reference.gpkg", [box(0, 0, 100, 50), box(200, 0, 20, 20), box(900, 0, 50, 50)], "EPSG:4326"
    )
    found = [box(0, 0, 80, 50), box(0, 0, 40, 50), box(200, 0, 5, 20), box(300, 0, 9, 9), box(800, 0, 50, 50)]
    area = save_polygons("area.gpkg", [box(-10, -10, 500, 500)])
    result = run(
        "evaluate", result=save_polygons("found.shp", found), reference=reference, area=area, report=tmp_path / "r.html"
    )
    both, flagged, true = 4100, 4181, 5400
    assert (result.iou, result.f1) == pytest.approx(
        (both / (flagged + true - both), 2 * both / (flagged + true)), abs=1e-4
    )
    assert (result.precision, result.recall) == pytest.approx((both / flagged, both / true), abs=1e-4)
    assert (result.omission, result.omission_small, result.omission_medium, result.omission_large) == (0.5, 1, 0, None)
    assert (result.commission, result.commission_tiny, result.commission_medium) == (0.25, 1, 0)
    assert "<td>IoU</td><td>0.748</td>" in (tmp_path / "r.html").read_text()


def test_average_precision_worked_out_by_hand(run, save_polygons, tmp_path):
    scores = write_raster(
        tmp_path / "p.tif", np.array([[[0.9], [0.3], [0.6], [0.1], [-1], [1]]], np.float32), placed(10), nodata=-1
    )
    reference = save_polygons("reference.gpkg", [box(0, 0, 20, 10)])
    result = run(
        "evaluate",
        result=reference,
        reference=reference,
        scores=scores,
        area=save_polygons("area.gpkg", [box(0, 0, 50, 10)]),
    )
    assert result.ap == pytest.approx((1 + 2 / 3) / 2)


def test_a_real_result_is_read_from_its_geopackage(hills, plain, run, save_polygons, iou):
    result = run("evaluate", result=plain.output, reference=save_polygons("truth.gpkg", [hills.truth]))
    assert result.iou == pytest.approx(iou(plain.shape, hills.truth), abs=1e-3)
    assert "No mapped area" in result.log


def test_an_empty_result_scores_nothing_and_an_empty_reference_is_refused(run, save_polygons):
    empty, full = save_polygons("empty.gpkg", []), save_polygons("full.gpkg", [box(0, 0, 50, 50)])
    result = run("evaluate", result=empty, reference=full)
    assert (result.iou, result.precision, result.omission) == (0, None, 1)
    with pytest.raises(InputError, match="no polygons"):
        run("evaluate", result=full, reference=empty)
    with pytest.raises(InputError, match="points or lines"):
        run("evaluate", result=full, reference=save_polygons("points.gpkg", [shapely.Point(0, 0)]))


def test_geometry_that_cannot_be_read_is_not_scored_as_an_empty_result(run, save_polygons):
    good, broken = (save_polygons(name, [box(0, 0, 50, 50)]) for name in ("good.geojson", "broken.geojson"))
    broken.write_text(broken.read_text().replace('"Polygon"', '"Polygon."'))
    with pytest.raises(InputError, match="cannot be read"):
        run("evaluate", result=broken, reference=good)
