import pytest
from aftermap.core.products import BUILDINGS
from aftermap.tests.support.results.counted_results import TYPED, line, point, save_layer, save_town, save_wards
from aftermap.tests.support.results.made_results import editing


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """The options of an export in which a user typed every text. The second Destroyed building is reviewed."""
    folder = tmp_path_factory.mktemp("town")
    with editing(save_town(folder / "town.gpkg"), BUILDINGS) as editor:
        for field in ("name", "owner", "zone", "confidence"):
            editor._database.execute(f"ALTER TABLE buildings ADD COLUMN {field} TEXT")
        editor.set(5, reviewed=1, name=TYPED, rev_note="<r><t>note</t></r>", reviewer="login7", owner="A. Owner")
        editor.set(5, zone="Owner's zone", confidence="Owner's word")  # Aftermap has fields of these names too.
    return {
        "input": folder / "town.gpkg",
        "districts": save_wards(folder / "wards.gpkg", [TYPED, "Middle", "East"]),
        "district_name": "adm2",
        "roads": save_layer(folder / "roads.gpkg", [line((10, 0), (10, 100))], name=[TYPED]),
        "facilities": save_layer(folder / "sites.gpkg", [point(30, 10), point(500, 90)], name=[TYPED, "Clinic"]),
        "title": TYPED,
        "credit": TYPED,
    }


@pytest.fixture
def export(run, tmp_path):
    def export(suffix, **options):
        made = run("export_result", output=tmp_path / f"out{suffix}", **options)
        made.path = tmp_path / f"out{suffix}"
        return made

    return export
