from dataclasses import replace

import pytest
from aftermap.core.jobs.landslides import MapOptions
from aftermap.core.progress import Progress
from aftermap.core.provenance import Provenance
from hypothesis import given
from hypothesis import strategies as st

TEXT = st.text() | st.just('\nRecord (JSON): {"product": "other"}')


@given(st.dictionaries(TEXT, TEXT, max_size=3), st.lists(TEXT, max_size=3))
def test_any_record_is_read_back_as_it_was_written(facts, warnings):
    options = MapOptions(input="a, b=c.tif", output="out.gpkg", extent=(0, 1, 2, 3), bands="3,2,1")
    record = replace(Provenance.begin("landslides", options), facts=facts, warnings=warnings)
    assert Provenance.parse(f"A note above.\n{record.to_text()}\nA note below.") == record


def test_a_warning_is_told_and_kept_once_also_from_a_stage():
    told, record = [], Provenance()
    progress = record.keeping_warnings(Progress(warn=told.append))
    progress.part(0, 0.5).warn("Cloud.")
    progress.warn("Cloud.")
    assert told == record.warnings == ["Cloud."]


def test_the_prose_stands_in_for_json_that_was_cut_off():
    record = Provenance("landslides", "1.0", "2026-01-02 03:04", {"input": "a, b.tif"}, {"Model": "Ours."}, ["Cloud."])
    assert Provenance.parse(record.to_text()[:-9]) == replace(record, product="")


@pytest.mark.parametrize("text", ["", "42", "null", '{"warnings": 3}', "Drawn by hand."])
def test_other_descriptions_are_empty_records(text):
    assert Provenance.parse(text) == Provenance()
