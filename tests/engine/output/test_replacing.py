"""Aftermap replaces only what it wrote and nobody has changed."""

import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from aftermap.core.errors import OutputError
from aftermap.core.jobs import JOBS
from aftermap.core.jobs.landslides import MapOptions
from aftermap.core.outputs.rule import RECORD_FILE
from aftermap.core.progress import Progress
from aftermap.engine.cli import build_parser
from aftermap.engine.dispatch import apply_settings
from aftermap.engine.landslides.mapping import map_landslides
from aftermap.engine.output.outputs import Result, new_model_folder, plan_outputs, write_results
from aftermap.engine.vector.layers import Layer, read_layer
from aftermap.tests.support.synthetic import UTM
from hypothesis import given, settings
from hypothesis import strategies as st

INPUTS = {"map_landslides": {"input": "a.tif"}, "assess_damage": {"pre": "a.tif", "post": "b.tif"}}
USUAL = {"map_landslides": "landslides", "assess_damage": "buildings"}
REFUSED = "may hold someone's work.*--overwrite"


def squares(count, **fields):
    shapes = shapely.box(np.arange(count), 0, np.arange(count) + 1, 1)
    return Layer(shapes, {name: np.full(count, value) for name, value in fields.items()}, pyproj.CRS(UTM))


def write(output, number=1, job="map_landslides", meanwhile=lambda: None, **options):
    """A run's planning and writing, without its mapping. Each layer's areas are the run's number."""
    apply_settings()
    places = plan_outputs(JOBS[job].options(**INPUTS[job], output=output, **options))
    meanwhile()
    results = [
        Result(squares(3, area_m2=float(number), reviewed=False), places["output"], USUAL[job]),
        Result(squares(1, area_m2=float(number)), places["analysed_area"], "analysed_area"),
    ]
    write_results(results, f"Run {number}")
    return places


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        # For the triggers of GDAL's spatial index, which only has to stay consistent enough to be written.
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(name, 1, lambda _: 0)
        return database.execute(statement).fetchall()


def own_layer(path, name):
    pyogrio.raw.write(path, [shapely.box(0, 0, 1, 1).wkb], [], [], layer=name, geometry_type="Polygon", crs=UTM)


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != RECORD_FILE}


EDITS = {
    "review": "UPDATE {0} SET reviewed = 1 WHERE fid = (SELECT min(fid) FROM {0})",
    "retype": "UPDATE {0} SET area_m2 = area_m2 + 0.25",
    "reshape": "UPDATE {0} SET geom = (SELECT geom FROM {0} ORDER BY fid DESC)",
    "draw": "INSERT INTO {0} (geom) SELECT geom FROM {0} LIMIT 1",
    "reject": "DELETE FROM {0} WHERE fid = (SELECT max(fid) FROM {0})",
    "add a field": "ALTER TABLE {0} ADD COLUMN note{1} TEXT",
}
NAMES = st.sampled_from(["", "", "landslides", "buildings", "day2"])
STEPS = st.one_of(
    st.tuples(st.just("run"), st.sampled_from(list(USUAL)), NAMES, st.sampled_from([False, False, True])),
    st.tuples(st.just("edit"), st.sampled_from(list(EDITS)), st.integers(0, 9)),
    st.tuples(st.just("edit during a run"), st.sampled_from(list(EDITS)), st.integers(0, 9), st.booleans()),
    st.tuples(st.just("own layer"), st.sampled_from(["buildings", "analysed_area", "roads"])),
)


class Project:
    """One GeoPackage, and what a person expects of it."""

    def __init__(self, path):
        self.path = path
        self.work = {}  # each layer that a person made or changed, as they left it
        self.areas = {}  # each result's analysed area, and the number of the run that made both

    def layers(self):
        return sorted(name for name, kind in pyogrio.list_layers(self.path) if kind) if self.path.exists() else []

    def rows(self, layer):
        return sql(self.path, f"SELECT * FROM {layer}"), sql(self.path, f"PRAGMA table_info({layer})")

    def edit(self, how, which, number):
        layer = self.layers()[which % len(self.layers())]
        before = self.rows(layer)
        fields = [column[1] for column in before[1]]
        if {"review": "reviewed", "retype": "area_m2"}.get(how, "fid") in fields:
            sql(self.path, EDITS[how].format(layer, number))
        if self.rows(layer) != before:
            self.work[layer] = self.rows(layer)
            self.changed = layer

    def run(self, job, name, overwrite, number, meanwhile=lambda: None):
        result, self.changed = name or USUAL[job], None
        mine = {result, self.areas.get(result, [None])[0]}
        other_job = result in self.areas and self.areas[result][2] != job
        try:
            places = write(f"{self.path}|layername={result}", number, job, meanwhile, overwrite=overwrite)
        except OutputError:
            assert self.changed in mine - {None} if overwrite else mine & set(self.work) or other_job
            return
        assert self.changed is None or self.changed not in mine
        self.areas[result] = places["analysed_area"].name, number, job
        if overwrite:
            self.work = {layer: rows for layer, rows in self.work.items() if layer not in mine}

    def check(self):
        assert {layer: self.rows(layer) for layer in self.work} == self.work
        for result, (area, number, _) in self.areas.items():
            for layer in {result, area} - set(self.work):
                assert set(sql(self.path, f"SELECT area_m2 FROM {layer}")) == {(number,)}


@settings(max_examples=30)
@given(st.lists(STEPS, min_size=3, max_size=8))
def test_every_edit_outlives_any_runs_without_overwrite(steps):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "project.gpkg"))
        for number, (step, *details) in enumerate([("run", "map_landslides", "", False), *steps]):
            if step == "run":
                project.run(*details, number)
            elif step == "edit":
                project.edit(*details, number)
            elif step == "edit during a run":
                how, which, overwrite = details
                project.run("map_landslides", "", overwrite, number, lambda: project.edit(how, which, number))  # noqa: B023
            elif details[0] not in project.layers():
                own_layer(project.path, *details)
                project.work[details[0]] = project.rows(*details)
            project.check()


@pytest.mark.parametrize("how", EDITS)
def test_any_edit_is_refused_before_the_work_and_overwrite_means_it(tmp_path, how):
    path = tmp_path / "out.gpkg"
    write(path)
    write(path, 2)
    sql(path, EDITS[how].format("landslides", ""))
    with pytest.raises(OutputError, match=REFUSED):
        write(path, 3, meanwhile=pytest.fail)
    write(path, 4, overwrite=True)
    write(path, 5)
    assert sql(path, "SELECT area_m2 FROM landslides") == [(5,)] * 3


@pytest.mark.parametrize("name", ["buildings", "Buildings"])
def test_a_users_layer_of_the_usual_name_is_kept(tmp_path, name):
    own_layer(tmp_path / "project.gpkg", name)
    with pytest.raises(OutputError, match=REFUSED):
        write(tmp_path / "project.gpkg", job="assess_damage")
    write(tmp_path / "project.gpkg", job="assess_damage", overwrite=True)
    assert len(sql(tmp_path / "project.gpkg", "SELECT * FROM buildings")) == 3


@pytest.mark.parametrize("named", [False, True])
def test_two_results_keep_an_analysed_area_each(tmp_path, named):
    path = tmp_path / "out.gpkg"
    for number, job in enumerate([*USUAL, *USUAL]):
        write(path, number, job, analysed_area=path if named else None)
    assert [sql(path, f"SELECT area_m2 FROM {name}") for name in ("analysed_area", "buildings_analysed_area")] == [
        [(2,)],
        [(3,)],
    ]
    assert len(pyogrio.list_layers(path)) == 5


def test_a_renamed_result_keeps_its_analysed_area(tmp_path):
    path = tmp_path / "out.gpkg"
    write(path)
    sql(path, "ALTER TABLE landslides RENAME TO monday")
    for table in ("gpkg_contents", "gpkg_geometry_columns"):
        sql(path, f"UPDATE {table} SET table_name = 'monday' WHERE table_name = 'landslides'")
    assert plan_outputs(JOBS["map_landslides"].options(input="a.tif", output=path))["analysed_area"].name == (
        "landslides_analysed_area"
    )


def test_what_release_0_3_0_wrote_is_taken_for_someones_work(release_0_3_0, tmp_path):
    """Nothing tells whether it was edited."""
    old = shutil.copytree(release_0_3_0, tmp_path / "old")
    path = old / "landslides.gpkg"
    for output in (path, old / "landslides.shp"):
        with pytest.raises(OutputError, match=REFUSED):
            write(output, 2)
    with pytest.raises(OutputError, match=REFUSED):
        save_model("train_landslide_model", old / "landslide_model")
    assert write(path, 3, "assess_damage")["analysed_area"].name == "buildings_analysed_area"
    assert write(path, 4, overwrite=True)["analysed_area"].name == "analysed_area"


@pytest.mark.parametrize("edited", ["out.geojson", "out.shp", "out.dbf", "out_analysed_area.shp"])
def test_an_edit_of_any_part_of_a_file_is_kept(tmp_path, edited):
    output = tmp_path / ("out.geojson" if edited.endswith("json") else "out.shp")
    write(output)
    write(output, 2)
    with (tmp_path / edited).open("ab") as file:
        file.write(b" ")
    before = snapshot(tmp_path)
    with pytest.raises(OutputError, match=REFUSED):
        write(output, 3)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp", "out.geojson"])
def test_an_empty_file_is_nobodys_work(tmp_path, name):
    (tmp_path / name).touch()
    assert len(read_layer(str(write(tmp_path / name)["output"])).geometries) == 3


def test_a_folder_that_was_copied_keeps_its_record(tmp_path):
    (tmp_path / "a").mkdir()
    write(tmp_path / "a" / "out.shp")
    write(shutil.copytree(tmp_path / "a", tmp_path / "b") / "out.shp", 2)
    assert read_layer(str(tmp_path / "b" / "out.shp")).fields["area_m2"].tolist() == [2] * 3


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_edit_during_the_run_is_kept_and_so_is_the_runs_result(tmp_path, overwrite):
    path = tmp_path / "out.gpkg"
    write(path)
    with pytest.raises(OutputError, match=r"during this run.*out_new"):
        write(path, 2, meanwhile=lambda: sql(path, "DELETE FROM landslides WHERE fid = 1"), overwrite=overwrite)
    assert sql(path, "SELECT area_m2 FROM landslides") == [(1,)] * 2
    assert sql(path, "SELECT area_m2 FROM analysed_area") == [(1,)]
    assert sql(tmp_path / "out_new" / "out.gpkg", "SELECT area_m2 FROM landslides") == [(2,)] * 3


def test_a_report_replaces_only_a_report_of_its_own(plain, run, tmp_path):
    inputs = {"result": plain.output, "reference": f"{plain.output}|layername=landslides"}
    for _ in range(2):
        run("evaluate", **inputs, report=tmp_path / "scores.html")
    (tmp_path / "scores.html").write_text("My notes")
    shutil.copy(plain.output, tmp_path / "reviewed.gpkg")
    before = snapshot(tmp_path)
    with pytest.raises(OutputError, match=REFUSED):
        run("evaluate", **inputs, report=tmp_path / "scores.html")
    with pytest.raises(OutputError, match=r"end its name in \.html"):
        run("evaluate", **inputs, report=tmp_path / "reviewed.gpkg", overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["report.html", "p.tif"])
def test_a_runs_other_files_are_checked_before_the_work(hills, run, tmp_path, name):
    (tmp_path / name).write_text("Mine")
    outputs = {"output": tmp_path / "out.gpkg", "probability": tmp_path / "p.tif"}
    with pytest.raises(OutputError, match=f"{name} {REFUSED}"):
        run(
            "map_landslides",
            Progress(lambda percent: percent and pytest.fail()),
            input=hills.path,
            **outputs,
            report=tmp_path / "report.html",
        )


def save_model(job, folder, **options):
    inputs = {"input": ["a.tif"]} if job.startswith("adapt") else {}
    with new_model_folder(plan_outputs(JOBS[job].options(**inputs, output=folder, **options))["output"]) as draft:
        (draft / "model.json").write_text(job)


def test_a_model_is_replaced_only_by_one_from_the_same_job(tmp_path):
    (tmp_path / "notes.txt").write_text("Mine")
    for _ in range(2):
        save_model("train_landslide_model", tmp_path)
    with pytest.raises(OutputError, match=REFUSED):
        save_model("adapt_landslide_model", tmp_path)
    (tmp_path / "model.json").write_text("Tuned by hand")
    with pytest.raises(OutputError, match=REFUSED):
        save_model("train_landslide_model", tmp_path)
    save_model("adapt_landslide_model", tmp_path, overwrite=True)
    assert [(tmp_path / name).read_text() for name in ("model.json", "notes.txt")] == ["adapt_landslide_model", "Mine"]


def test_every_command_takes_overwrite(capsys):
    for job in JOBS.values():
        with pytest.raises(SystemExit):
            build_parser().parse_args([job.command, "--help"])
        assert "--overwrite" in capsys.readouterr().out


def test_a_folder_without_permission_is_tried_once(tmp_path, monkeypatch):
    """Windows calls such a folder writable, and then refuses. `tempfile` takes that for a name in use."""
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("os.mkdir", refuse)
    with pytest.raises(OutputError, match=r"cannot be written.*Access is denied"):
        write(tmp_path / "out.gpkg", meanwhile=pytest.fail)
    assert [Path(each).parent for each in tries] == [tmp_path]


@pytest.mark.parametrize("name", ["p.tif", "area.dbf"])
def test_an_output_that_is_open_is_found_before_anything_is_replaced(hills, run, tmp_path, name):
    """The suite runs under Windows' file rules."""
    outputs = {
        "output": tmp_path / "out.gpkg",
        "probability": tmp_path / "p.tif",
        "analysed_area": tmp_path / "area.shp",
    }
    run("map_landslides", input=hills.path, **outputs)
    before = snapshot(tmp_path)
    with (tmp_path / name).open("rb"), pytest.raises(OutputError, match="close it"):
        run("map_landslides", Progress(lambda percent: percent and pytest.fail()), input=hills.path, **outputs)
    assert snapshot(tmp_path) == before
    with ExitStack() as stack, pytest.raises(OutputError, match=f"{name} was edited, reviewed or opened"):
        opens = Progress(lambda percent: percent == 98 and stack.enter_context((tmp_path / name).open("rb")))
        # Not through `run`, which would take this open file for the job's.
        map_landslides(MapOptions(input=hills.path, threshold=0.6, **outputs), opens)
    assert snapshot(tmp_path).items() > before.items()
    assert (tmp_path / "out_new" / "p.tif").exists()
