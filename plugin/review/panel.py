"""The panel in which a person checks a result, one key for each feature."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.core import Qgis, QgsPointXY, QgsProject, QgsVectorLayer
from qgis.gui import QgsDockWidget, QgsMapTool
from qgis.PyQt import sip
from qgis.PyQt.QtCore import pyqtSlot
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog

from ...core.destinations import LayerPlace
from ...core.errors import AftermapError, InputError
from ...core.products import PRODUCTS, Grade
from ...processing_provider.results.layers import earlier_imagery, find_imagery, is_analysed_area, product_of
from ...processing_provider.translation import tr
from ..deliver.menu import DeliverMenu
from ..engine_setup import ensure_engine
from ..forms import Forms
from ..widgets.notices import show_error
from .controls import Controls, Mode
from .new_results import result_to_grade
from .on_map import ReviewMap, selected_ground, show_shape
from .outline_tool import OutlineTool
from .revisions import Revisions
from .session import ReviewSession
from .sweep import Sweep
from .verdicts import choose_reviewer_name, reviewer_name

Action = Callable[[ReviewSession], object]


class ReviewPanel(QgsDockWidget):
    def __init__(self, iface: Any, project: QgsProject, forms: Forms) -> None:
        super().__init__(tr("Aftermap review"), iface.mainWindow())
        self.setObjectName("aftermapReviewPanel")
        self._iface, self._project, self._canvas = iface, project, iface.mapCanvas()
        self.session: ReviewSession | None = None
        self.controls, self.map, self.outliner = Controls(), ReviewMap(self._canvas), OutlineTool(self._canvas)
        self.revisions = Revisions(project, self)
        self.setWidget(self.controls)
        self._connect_controls(forms)
        self.map.pick.clicked.connect(lambda place, _: self._act(partial(self._open_at, place)))
        for tool in (self.map.pick, self.outliner):
            tool.released.connect(self._take_keys)
        self.outliner.failed.connect(self._stop_outlining)
        self.revisions.failed.connect(partial(show_error, iface))
        self.revisions.reloaded.connect(self._reread)
        self.revisions.replaced.connect(self.review)
        for signal in (self.outliner.changed, self.revisions.changed, self._canvas.mapToolSet, self.openedStateChanged):
            signal.connect(self._refresh)
        self.closed.connect(self._put_tools_away)
        project.layersAdded.connect(self._list_results)
        self._list_results()
        self._begin(None)

    def _connect_controls(self, forms: Forms) -> None:
        controls, outliner = self.controls, self.outliner
        actions: list[tuple[Any, Action]] = [
            (controls.confirm.clicked, self._confirm),
            (controls.reject.clicked, lambda session: outliner.discard() if outliner.clicks else session.reject()),
            (controls.undo.clicked, lambda session: outliner.take_back_click() if outliner.clicks else session.undo()),
            (controls.escaped, self._escape),
            (controls.back.clicked, lambda session: session.step(-1)),
            (controls.skip.clicked, lambda session: session.step(1)),
            (controls.type.activated, lambda session: session.set_type(controls.type.currentData())),
            (controls.mode.activated, self._set_mode),
            (controls.draw.clicked, lambda session: session.draw(controls.sample_size.value())),
            (controls.pick.clicked, lambda _: self._canvas.setMapTool(self.map.pick)),
            (controls.outline.clicked, self._toggle_outlining),
            (controls.improve.clicked, partial(self._revise, self.revisions.improve)),
            (controls.take_back.clicked, partial(self._revise, self.revisions.take_back)),
            (controls.comparison.update_result.clicked, partial(self._revise, self.revisions.update)),
            (controls.save.clicked, ReviewSession.save),
            (controls.merge.triggered, self._ask_files_to_merge),
            (controls.train.triggered, lambda session: forms.train(session.layer, session.product)),
        ]
        for signal, action in actions:
            signal.connect(lambda *_, action=action: self._act(action))
        controls.graded.connect(lambda grade: self._act(partial(self._confirm, grade=grade)))
        controls.note.editingFinished.connect(self._keep_note)
        controls.report.setMenu(DeliverMenu(forms, controls.result.currentLayer, controls))
        controls.cancel.clicked.connect(self.revisions.cancel)
        controls.result.activated.connect(self.revisions.forget_status)
        controls.rename.triggered.connect(self._ask_name)
        controls.by_hand.aboutToShow.connect(self._list_footprints)
        controls.result.layerChanged.connect(self._begin)
        controls.comparison.after.picker.layerChanged.connect(self._use_imagery)

    @pyqtSlot()
    def _list_results(self) -> None:
        layers = self._project.mapLayers().values()
        self.controls.result.setExceptedLayerList([layer for layer in layers if not product_of(layer)])

    def review(self, result: QgsVectorLayer | None) -> None:
        self.controls.result.setLayer(result)
        self.controls.setFocus()
        tool = self._canvas.mapTool()
        if self.session and not (tool and tool.flags() & QgsMapTool.Flag.EditTool):
            self._canvas.setMapTool(self.map.pick)

    def _begin(self, layer: QgsVectorLayer | None) -> None:
        if self.session:
            if self.session.layer is layer:
                return
            self.session.stop()
            sip.delete(self.session)
        self.session = None
        if product := product_of(layer):
            self.session = ReviewSession(layer, product, self)
            self._iface.setActiveLayer(layer)  # QGIS's tools for selecting, editing and undoing work on that.
            self.session.changed.connect(self._refresh)
            self.session.moved.connect(self._follow)
            self.session.selection_changed.connect(self._take_keys_for_selection)
            self.controls.comparison.after.earlier = earlier_imagery(layer)
            for date, pane in zip(("before", "after"), self.controls.comparison.panes):
                pane.picker.setLayer(None)
                pane.picker.setLayer(find_imagery(layer, self._project, date))
        else:
            self._put_tools_away()
        self.controls.show_product(product)
        self._use_imagery()

    def _act(self, action: Action) -> None:
        self.controls.setFocus()  # This also keeps a note that is being typed.
        self._try(action)

    def _try(self, action: Action) -> None:
        try:
            if self.session:
                action(self.session)
        except AftermapError as error:
            show_error(self._iface, str(error))
        self._refresh()

    def _confirm(self, session: ReviewSession, grade: Grade | None = None) -> None:
        if self.outliner.clicks:
            session.keep_outline(self.outliner.shape_in(session.layer.crs()), grade)
            self.outliner.discard()
        else:
            session.confirm(grade)

    def _escape(self, session: ReviewSession) -> None:
        if self.outliner.clicks:
            self.outliner.discard()
        elif self._canvas.mapTool() is self.outliner:
            self._canvas.setMapTool(self.map.pick)
        else:
            session.open(None)

    def _keep_note(self) -> None:
        if (note := self.controls.note).isModified():
            text = note.text()
            note.setModified(False)
            self._try(lambda session: session.write_note(text))

    def _open_at(self, place: QgsPointXY, session: ReviewSession) -> None:
        session.open(self.map.feature_at(place, session.layer))

    def _take_keys(self) -> None:
        self.controls.activateWindow()  # The panel may be a window of its own.
        self.controls.setFocus()

    def _take_keys_for_selection(self) -> None:
        """Take the keyboard after a selection on the map, so that the next key judges it."""
        if self.session and self.session.selected and self._canvas.hasFocus() and self.isUserVisible():
            self._take_keys()

    def _set_mode(self, session: ReviewSession) -> None:
        mode, layer = self.controls.mode.currentIndex(), session.layer
        try:
            if mode == Mode.SWEEP:
                session.set_mode(sweep=Sweep(session.watcher, self.controls.comparison.imagery["after"], self._project))
            elif mode == Mode.SELECTION:
                session.set_mode(area=selected_ground(layer, self._project))
            else:
                session.set_mode(mode == Mode.SAMPLE, self.map.ground_in_view(layer) if mode == Mode.VIEW else None)
        except AftermapError:
            self.controls.mode.setCurrentIndex(Mode.ALL)
            session.set_mode()
            raise

    def _use_imagery(self) -> None:
        self.outliner.use(self.controls.comparison.after, bool(self.session and self.session.product.grades))

    def _toggle_outlining(self, session: ReviewSession) -> None:
        if self._canvas.mapTool() is self.outliner:
            self._canvas.setMapTool(self.map.pick)
        elif self.controls.comparison.imagery["after"] is None:
            raise InputError(tr("Choose the imagery to outline on, under After."))
        else:
            self._with_engine(lambda _: self._canvas.setMapTool(self.outliner))

    def _stop_outlining(self, reason: str) -> None:
        self._canvas.setMapTool(self.map.pick)
        show_error(self._iface, reason)

    def _put_tools_away(self) -> None:
        if self._canvas.mapTool() in (self.map.pick, self.outliner):
            self._canvas.unsetMapTool(self._canvas.mapTool())

    def _revise(self, job: Callable[..., None], _: ReviewSession) -> None:
        def start(session: ReviewSession) -> None:
            session.save()
            job(session.layer, session.product, self.controls.comparison.imagery)

        self._with_engine(start)

    def _ask_files_to_merge(self, session: ReviewSession) -> None:
        folder, kinds = LayerPlace.parse(session.layer.source()).path.parent, "*.gpkg *.shp *.geojson"
        if files := QFileDialog.getOpenFileNames(self, tr("Results to merge with"), str(folder), kinds)[0]:
            self._revise(partial(self.revisions.merge, files), session)

    def _with_engine(self, action: Action) -> None:
        """Run an action at once, or minutes later if the engine has to be set up first."""
        ensure_engine(self._iface, lambda: None if sip.isdeleted(self) else self._act(action))

    def _reread(self, layer: QgsVectorLayer) -> None:
        if self.session and self.session.layer is layer:
            self.session.reread()

    def _ask_name(self) -> None:
        name, given = QInputDialog.getText(self, "Aftermap", tr("Saved with each verdict:"), text=reviewer_name())
        if given:
            choose_reviewer_name(name)

    def _list_footprints(self) -> None:
        menu = self.controls.by_hand
        menu.clear()
        for layer in self._project.layerTreeRoot().layerOrder():
            is_polygons = isinstance(layer, QgsVectorLayer) and layer.geometryType() == Qgis.GeometryType.Polygon
            if is_polygons and not product_of(layer) and not is_analysed_area(layer):
                menu.addAction(layer.name().replace("&", "&&"), partial(self.grade_by_hand, layer))
        if menu.isEmpty():
            menu.addAction(tr("Add a layer of footprints to QGIS first")).setEnabled(False)

    def grade_by_hand(self, footprints: QgsVectorLayer) -> None:
        product = next(each for each in PRODUCTS.values() if each.grades)
        try:
            self.review(result_to_grade(footprints, product, self.controls.comparison.imagery, self._project))
        except AftermapError as error:
            show_error(self._iface, str(error))

    def _follow(self) -> None:
        session = self.session
        if session and self.controls.follow.isChecked() and (shape := session.subject) and self.isUserVisible():
            self.outliner.discard()
            self.map.follow(shape, session.layer, fill=session.sweep is not None)

    @pyqtSlot()
    def _refresh(self) -> None:
        session, is_open = self.session, self.isUserVisible()
        layer, shape = (session.layer, session.subject) if session else (None, None)
        draft = self.outliner.shape_in(layer.crs()) if layer is not None and self.outliner.has_outline else None
        is_cell = bool(session and session.sweep and not (session.targets or draft))
        self.controls.comparison.show_shape(draft or shape, layer, self._project, fill=is_cell)
        show_shape(self.map.mark, shape if is_open and session and not session.selected else None, layer)
        self.map.show_sweep(session.sweep if session and is_open else None, layer)
        self.map.hide_grades(layer if session and is_open and session.hides_grades else None)
        self.controls.pick.setChecked(self._canvas.mapTool() is self.map.pick)
        self.controls.show_state(session, self.outliner, self.revisions)

    def stop(self) -> None:
        """End the review. Unsaved verdicts stay with the layer, as any edit does."""
        self.controls.result.setLayer(None)
        self.revisions.stop()
        for signal in (self.outliner.changed, self._canvas.mapToolSet, self.openedStateChanged):
            signal.disconnect(self._refresh)
        self.closed.disconnect(self._put_tools_away)
        self.controls.comparison.after.picker.layerChanged.disconnect(self._use_imagery)
        for part in (self.outliner, self.map, self.controls.comparison):
            part.stop()
