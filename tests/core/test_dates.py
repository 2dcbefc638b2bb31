from datetime import date

import pytest
from aftermap.core.inputs.dates import date_in_name, date_in_tags, side_of_event
from aftermap.core.provenance import Provenance

DAY = date(2023, 2, 7)


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("S2A_MSIL2A_20230207T081111_N0509_R078_T37SCB_20230208T120000.SAFE", DAY),
        ("T37SCB_20230207T081111_B04_10m.jp2", DAY),
        ("LC08_L2SP_174034_20230207_20230217_02_T1_SR_B4.TIF", DAY),
        ("20230207_081234_12_2479_3B_AnalyticMS_SR.tif", DAY),
        ("23FEB07081234-S2AS_R1C1-050012345010_01_P001.TIF", DAY),
        ("IMG_PHR1A_PMS_202302070812345_ORT_6529071101_R1C1.JP2", DAY),
        ("town 2023-02-07.tif", DAY),
        ("town_07-02-2023.tif", None),
        ("2023-02-07_against_2022-07-26.tif", None),
        ("2023-02-31.tif", None),
        ("10300100E19A4400.tif", None),
    ],
)
def test_a_name_gives_the_day_of_the_view_or_nothing(name, day):
    assert date_in_name(name) == day


def test_metadata_gives_the_day_of_the_view_and_not_that_of_saving():
    assert (
        date_in_tags({"TIFFTAG_DATETIME": "2024:01:01 10:00:00", "ACQUISITIONDATETIME": "2023-02-07 08:12:34"}) == DAY
    )
    assert date_in_tags({"PRODUCT_START_TIME": "2023-02-07T08:11:11.024Z"}) == DAY
    assert date_in_tags({"TIFFTAG_DATETIME": "2024:01:01 10:00:00", "ACQUISITIONDATETIME": "1970-01-01 00:00"}) is None


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("0223_pre.tif", "before"),
        ("PostEvent", "after"),
        ("preevent", "before"),
        ("post-processed_before", "before"),
        ("pre_and_post", None),
        ("preston", None),
    ],
)
def test_a_name_gives_the_side_of_the_event(name, side):
    assert side_of_event(name) == side


def test_a_record_keeps_the_dates_of_its_images():
    record = Provenance()
    record.note_date("after", DAY)
    record.note_date("before", None)
    again = Provenance.parse(record.to_text())
    assert (again.image_date("after"), again.image_date("before")) == (DAY, None)
