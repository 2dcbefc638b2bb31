"""The panel in which a person checks a result, one key for each feature."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.core import Qgis, QgsProject, QgsVectorLayer
from qgis.gui import QgsDockWidget
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEvent, Qt, pyqtSlot
from qgis.PyQt.QtGui import QKeyEvent, QKeySequence
from qgis.PyQt.QtWidgets import QComboBox, QGridLayout, QHBoxLayout, QPushButton, QSpinBox, QVBoxLayout, QWidget

from ...core.errors import AftermapError
from ...processing_provider.results.layers import GRADES, ResultKind, find_after, find_before, result_kind
from ...processing_provider.results.wording import grade_name
from ...processing_provider.translation import tr
from ..forms import Forms
from ..widgets.layer_picker import LayerPicker
from ..widgets.notices import plain_label, show_error
from .comparison import Comparison
from .session import ReviewSession
from .text import describe_feature, describe_progress

Key = Qt.Key
_GRADE_KEYS = (Key.Key_1, Key.Key_2, Key.Key_3, Key.Key_4, Key.Key_5)


class _Keyboard(QWidget):
    """Presses buttons by their keys, ahead of QGIS's own shortcuts, while it has the focus."""

    def __init__(self) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.buttons: dict[int, QPushButton] = {}

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress) and (button := self._button(event)):
            event.accept()
            # A key that is held down must not pass verdicts on features that nobody saw.
            if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
                button.click()
            return True
        return super().event(event)

    def _button(self, event: QKeyEvent) -> QPushButton | None:
        if not self.hasFocus():
            return None
        if event.matches(QKeySequence.StandardKey.Undo):
            return self.buttons[Key.Key_Backspace]
        if event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier):
            return None
        return self.buttons.get(Key.Key_Return if event.key() == Key.Key_Enter else event.key())


class ReviewPanel(QgsDockWidget):
    def __init__(self, iface: Any, project: QgsProject, forms: Forms) -> None:
        super().__init__(tr("Aftermap review"), iface.mainWindow())
        self.setObjectName("aftermapReviewPanel")
        self._iface, self._project = iface, project
        self.session: ReviewSession | None = None
        self.keys, self.comparison = _Keyboard(), Comparison()
        self.result = LayerPicker(Qgis.LayerFilter.PolygonLayer, tr("Choose a result…"))
        self.mode = QComboBox()
        self.mode.addItems([tr("Least sure first"), tr("Random sample")])
        self.sample_size = QSpinBox(minimum=10, maximum=2000, singleStep=50, value=100)
        self.draw = self._button(tr("Draw a sample"), lambda session: session.draw(self.sample_size.value()))
        self.feature, self.progress = plain_label(), plain_label()
        self.feature.setStyleSheet("font-weight: bold")
        self.feature.setMinimumHeight(2 * self.fontMetrics().lineSpacing())  # The buttons stay put when it wraps.
        self.verdicts = [
            self._button(tr("Confirm (Enter)"), ReviewSession.confirm, Key.Key_Return),
            self._button("", ReviewSession.reject, Key.Key_Delete),
        ]
        self.grades = [
            self._button(f"{place}  {grade_name(grade)}", partial(ReviewSession.confirm, grade=grade), key)
            for place, (grade, key) in enumerate(zip(GRADES, _GRADE_KEYS), 1)
        ]
        self.steps = [
            self._button(tr("← Back"), lambda session: session.step(-1), Key.Key_Left),
            self._button(tr("Skip →"), lambda session: session.step(1), Key.Key_Right),
        ]
        self.undo = self._button(_with_key(tr("Undo"), Key.Key_Backspace), ReviewSession.undo, Key.Key_Backspace)
        self.save = self._button(tr("Save"), ReviewSession.save)
        self.next_steps = [
            self._button(tr("Report…"), lambda session: forms.report(session.layer)),
            self._button(tr("Train…"), lambda session: forms.train(session.layer)),
        ]
        self._lay_out()
        self.result.layerChanged.connect(self._begin)
        self.mode.currentIndexChanged.connect(lambda index: self._act(lambda each: each.set_sampling(bool(index))))
        for pane in self.comparison.panes:
            pane.setFocusProxy(self.keys)
            pane.picker.activated.connect(lambda: self.keys.setFocus())
        project.layersAdded.connect(self._list_results)
        self._list_results()
        self._refresh()

    def _button(self, text: str, action: Callable[[ReviewSession], object], key: Qt.Key | None = None) -> QPushButton:
        button = QPushButton(text, focusPolicy=Qt.FocusPolicy.NoFocus)
        button.clicked.connect(lambda: self._act(action))
        if key is not None:
            self.keys.buttons[key] = button
        return button

    def _lay_out(self) -> None:
        side = QVBoxLayout()
        for row in ([self.result, self.mode], [self.sample_size, self.draw], [self.progress], [self.feature]):
            side.addLayout(_row(row))
        side.addLayout(_row(self.verdicts))
        grades = QGridLayout()
        for place, button in enumerate(self.grades):
            grades.addWidget(button, place // 2, place % 2)
        side.addLayout(grades)
        side.addLayout(_row([*self.steps, self.undo]))
        side.addStretch()
        side.addLayout(_row([self.save, *self.next_steps]))
        layout = QHBoxLayout(self.keys)
        layout.addWidget(self.comparison, 5)
        layout.addLayout(side, 2)
        self.setWidget(self.keys)

    @pyqtSlot()
    def _list_results(self) -> None:
        layers = self._project.mapLayers().values()
        self.result.setExceptedLayerList([layer for layer in layers if not result_kind(layer)])

    def review(self, result: QgsVectorLayer | None) -> None:
        self.result.setLayer(result)
        self.keys.setFocus()

    def _begin(self, layer: QgsVectorLayer | None) -> None:
        if self.session:
            if self.session.layer is layer:
                return
            self.session.stop()
            sip.delete(self.session)
        self.session = None
        self.mode.setCurrentIndex(0)
        if layer is not None and result_kind(layer):
            self.session = ReviewSession(layer, self)
            self.session.changed.connect(self._refresh)
            self.comparison.before.picker.setLayer(find_before(layer, self._project))
            self.comparison.after.picker.setLayer(find_after(layer, self._project))
        self._refresh()

    def _act(self, action: Callable[[ReviewSession], object]) -> None:
        self.keys.setFocus()
        try:
            if self.session:
                action(self.session)
        except AftermapError as error:
            show_error(self._iface, str(error))

    def _refresh(self) -> None:
        session = self.session
        layer, feature = (session.layer, session.current) if session else (None, None)
        graded = bool(session and session.kind is ResultKind.BUILDINGS)
        unsaved = layer is not None and layer.isModified()
        for widget in (self.mode, *self.grades):
            widget.setVisible(graded)
        for widget in (self.sample_size, self.draw):
            widget.setVisible(bool(session and session.sampling))
        for buttons, enabled in (
            (self.verdicts, feature is not None),
            (self.grades, feature is not None and graded),
            (self.steps, bool(session and session.order)),
            ([self.draw], bool(session and session.ready)),
            ([self.undo, self.save], unsaved),
            (self.next_steps, session is not None),
        ):
            for button in buttons:
                button.setEnabled(enabled)
        # "Reject" alone could be read as "not damaged".
        self.verdicts[1].setText(_with_key(tr("Not a building") if graded else tr("Not a landslide"), Key.Key_Delete))
        self.save.setStyleSheet("font-weight: bold" if unsaved else "")
        self.progress.setText(describe_progress(session) if session else tr("Choose a result to review."))
        self.feature.setText("" if feature is None else describe_feature(feature, graded))
        self.comparison.show_feature(None if feature is None else feature.geometry(), layer, self._project)

    def stop(self) -> None:
        """Unsaved verdicts stay with the layer, as any edit does."""
        self.result.setLayer(None)
        self.comparison.stop()


def _with_key(text: str, key: Qt.Key) -> str:
    """By the system's own name for it: on a Mac, the key marked "delete" is Backspace."""
    return f"{text} ({QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)})"


def _row(widgets: list[QWidget]) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row
