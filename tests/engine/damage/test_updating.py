import numpy as np
import shapely
from aftermap.core.products import BUILDINGS
from aftermap.engine.results.reading import read_result
from aftermap.tests.support.results.made_results import editing


def test_a_result_as_footprints_keeps_its_verdicts_and_what_cloud_now_hides(town, assess, save_layer):
    names = np.array([f"house {number}" for number in range(len(town.houses))], object)
    first = assess(town, footprints=save_layer(town.houses, name=names), add_missing=False)
    with editing(first.output, BUILDINGS) as layer:
        layer.set(1, reviewed=1, damage_gra="Possibly damaged")
        layer.delete(2)
    earlier = read_result(str(first.output))
    west, south, east, north = shapely.total_bounds(town.houses)
    cloud = shapely.box(west - 50, south - 50, (west + east) / 2, north + 50)
    second = assess(town, footprints=first.output, clouds=save_layer([cloud]))
    result, count = read_result(str(second.output)), len(earlier)
    assert list(result.layer.fields) == list(earlier.layer.fields)
    for name in ("aft_id", "name", "reviewed"):
        assert list(result.layer.fields[name][:count]) == list(earlier.layer.fields[name])
    hidden = shapely.contains(cloud, earlier.layer.geometries)
    assert hidden.sum() > 10 and list(second.grades[:count][hidden]) == list(earlier.layer.fields["damage_gra"][hidden])
    assert (second.grades[0], result.verdicts) == ("Possibly damaged", 2)
    assert not shapely.intersects(town.houses[1].centroid, result.layer.geometries).any()
    assert second.analysed.intersection(cloud).area > 0.5 * first.analysed.intersection(cloud).area
