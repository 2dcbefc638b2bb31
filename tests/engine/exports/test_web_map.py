"""The web map in Chromium, opened as a file with the network off."""

import io

import geopandas
import numpy as np
import pytest
from aftermap.core.products import LANDSLIDES
from aftermap.tests.support.browser import DESKTOP, PHONE, chromium, opened, settle
from aftermap.tests.support.results.counted_results import TYPED, point, save_city, save_halves, save_slides
from aftermap.tests.support.synthetic import UTM
from PIL import Image

DESTROYED, DAMAGED, INTACT = (190, 0, 60), (246, 140, 31), (86, 180, 233)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def on_screen(page, x, y):
    place = geopandas.GeoSeries([point(x, y)], crs=UTM).to_crs(4326)[0]
    spot, box = (
        page.evaluate(f"map.latLngToContainerPoint([{place.y}, {place.x}])"),
        page.locator("#map").bounding_box(),
    )
    return box["x"] + spot["x"], box["y"] + spot["y"]


def picture(page, **clip):
    settle(page)
    shot = page.screenshot(clip=clip or page.locator("#map").bounding_box(), scale="css")
    return np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int)


def around(page, x, y, side=4):
    left, top = on_screen(page, x, y)
    return picture(page, x=left - side / 2, y=top - side / 2, width=side, height=side).reshape(-1, 3)


def pixels_of(page, colour):
    return int((np.abs(picture(page) - colour).max(axis=2) < 25).sum())


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_totals_filter_details_and_typed_text(browser, export, town, screen):
    with opened(browser, export(".html", **town).path, screen) as page:
        assert page.title() == page.inner_text("h1") == TYPED
        assert " ".join(page.inner_text("#totals").split()).startswith(
            "Buildings 30 Destroyed 2 Damaged 3 Possibly damaged 1 No visible damage 14 Not Analysed 10 Road cut 10 m"
        )
        assert "1 of 30 reviewed" in page.inner_text("header") and "2023-02-07" in page.inner_text("header")
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["viewport"]["width"]
        assert page.locator("#map").bounding_box()["height"] > screen["viewport"]["height"] / 2
        # Hatched in the gap, and plain on analysed ground.
        assert np.ptp(around(page, 60, 60, 12)) > 40 > np.ptp(around(page, 300, 80, 12))

        red = around(page, 90, 10).mean(axis=0)
        assert red[0] > 180 and red[1] < 100
        (page.touchscreen.tap if screen is PHONE else page.mouse.click)(*on_screen(page, 90, 10))
        details = page.inner_text("#details")
        assert "1. Destroyed" in details and "Reviewed" in details and details.count(TYPED) == 2
        assert "Owner" not in page.content() and "login7" not in page.content()
        assert page.get_attribute("#details a", "href").startswith("geo:27.1")
        assert page.locator("#x, img[src=x]").count() == 0

        page.click("#details .close")
        page.select_option("#check", "1")
        assert "shows 1 of 30" in page.inner_text("#shown")
        page.select_option("#check", "")
        page.uncheck("[data-grade='0']")
        assert "shows 28 of 30" in page.inner_text("#shown")
        page.locator("#map").scroll_into_view_if_needed()
        assert around(page, 90, 10).min() > 200


def test_the_swipe_shows_each_date_in_its_place(browser, export, town, tmp_path):
    before = save_halves(tmp_path / "before.tif", (60, 170, 70), (60, 170, 70))
    after = save_halves(tmp_path / "after.tif", (170, 70, 60), (60, 70, 170))
    with opened(browser, export(".html", input=town["input"], before=before, after=after, credit=TYPED).path) as page:
        assert [around(page, x, 80).mean(axis=0).argmax() for x in (150, 300)] == [1, 2]
        page.hover("#swipe")
        page.mouse.down()
        page.mouse.move(*on_screen(page, 100, 50), steps=3)
        page.mouse.up()
        assert [around(page, x, 80).mean(axis=0).argmax() for x in (50, 197, 203)] == [1, 0, 2]
        assert TYPED in page.inner_text(".leaflet-control-attribution")


def test_landslides_filter_by_size_and_the_totals_need_no_script(browser, export, tmp_path):
    path = export(".html", input=save_slides(tmp_path / "slides.gpkg")).path
    with opened(browser, path) as page:
        assert pixels_of(page, tuple(bytes.fromhex(LANDSLIDES.colour[1:]))) > 100
        page.select_option("#size", label="From 1,000 m²")
        assert "shows 1 of 2" in page.inner_text("#shown")
        page.click("#worst button")
        assert "Length (m)\t100" in page.inner_text("#details")
    assert "data:image/jpeg" not in path.read_text(encoding="utf-8")
    with opened(browser, path, PHONE | {"java_script_enabled": False}) as page:
        assert "Landslides 2 Area covered 1.0 ha" in " ".join(page.inner_text("#totals").split())


def test_fifty_thousand_buildings_on_a_phone(browser, export, tmp_path):
    made = export(".html", input=save_city(tmp_path / "city.gpkg", 50_000))
    assert made.path.stat().st_size < 8e6
    with opened(browser, made.path, PHONE) as page:
        assert "shows 50,000 of 50,000" in page.inner_text("#shown")
        assert page.locator("*").count() < 3000  # Nothing is made for each building.
        assert 200 < pixels_of(page, DESTROYED) < pixels_of(page, DAMAGED) < pixels_of(page, INTACT)
        page.click("#worst button")
        assert "1. Destroyed" in page.inner_text("#details") and page.evaluate("map.getZoom()") > 17
        page.uncheck("[data-grade='3']")
        assert f"shows {made.count - made.no_visible_damage:,} of" in page.inner_text("#shown")
