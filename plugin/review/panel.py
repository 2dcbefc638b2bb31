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
from ...core.products import Product
from ...processing_provider.results.layers import find_imagery, product_of
from ...processing_provider.results.wording import grade_name
from ...processing_provider.translation import tr
from ..forms import Forms
from ..widgets.layer_picker import LayerPicker
from ..widgets.notices import plain_label, show_error
from .comparison import Comparison
from .session import ReviewSession
from .text import describe_feature, describe_progress

Key = Qt.Key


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
        self.grades: list[QPushButton] = []
        self._grade_grid = QGridLayout()
        self.steps = [
            self._button(tr("← Back"), lambda session: session.step(-1), Key.Key_Left),
            self._button(tr("Skip →"), lambda session: session.step(1), Key.Key_Right),
        ]
        self.undo = self._button(_with_key(tr("Undo"), Key.Key_Backspace), ReviewSession.undo, Key.Key_Backspace)
        self.save = self._button(tr("Save"), ReviewSession.save)
        self.report = self._button(tr("Report…"), lambda session: forms.report(session.layer))
        self.train = self._button(tr("Train…"), lambda session: forms.train(session.layer, session.product))
        self._lay_out()
        self.result.layerChanged.connect(self._begin)
        self.mode.currentIndexChanged.connect(lambda index: self._act(lambda each: each.set_sampling(bool(index))))
        for pane in self.comparison.panes:
            pane.setFocusProxy(self.keys)
            pane.picker.activated.connect(lambda: self.keys.setFocus())
        project.layersAdded.connect(self._list_results)
        self._list_results()
        self._begin(None)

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
        side.addLayout(self._grade_grid)
        side.addLayout(_row([*self.steps, self.undo]))
        side.addStretch()
        side.addLayout(_row([self.save, self.report, self.train]))
        layout = QHBoxLayout(self.keys)
        layout.addWidget(self.comparison, 5)
        layout.addLayout(side, 2)
        self.setWidget(self.keys)

    @pyqtSlot()
    def _list_results(self) -> None:
        layers = self._project.mapLayers().values()
        self.result.setExceptedLayerList([layer for layer in layers if not product_of(layer)])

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
        product = product_of(layer)
        if product:
            self.session = ReviewSession(layer, product, self)
            self.session.changed.connect(self._refresh)
            self.comparison.before.picker.setLayer(find_imagery(layer, self._project, "before"))
            self.comparison.after.picker.setLayer(find_imagery(layer, self._project, "after"))
        self._show_verdicts(product)
        self._refresh()

    def _show_verdicts(self, product: Product | None) -> None:
        """Label the reject button, and make a button for each of the product's grades."""
        self.verdicts[1].setText(_with_key(tr(product.wording.reject) if product else tr("Reject"), Key.Key_Delete))
        self.keys.buttons = {key: button for key, button in self.keys.buttons.items() if button not in self.grades}
        while self.grades:
            sip.delete(self.grades.pop())
        for place, grade in enumerate(product.grades if product else ()):
            confirm, key = partial(ReviewSession.confirm, grade=grade), getattr(Key, f"Key_{grade.key}")
            self.grades.append(self._button(f"{grade.key}  {grade_name(grade)}", confirm, key))
            self._grade_grid.addWidget(self.grades[-1], place // 2, place % 2)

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
        unsaved = layer is not None and layer.isModified()
        self.mode.setVisible(bool(session and session.product.wording.estimate))
        for widget in (self.sample_size, self.draw):
            widget.setVisible(bool(session and session.sampling))
        for buttons, enabled in (
            ([*self.verdicts, *self.grades], feature is not None),
            (self.steps, bool(session and session.order)),
            ([self.draw], bool(session and session.ready)),
            ([self.undo, self.save], unsaved),
            ([self.report], session is not None),
            ([self.train], bool(session and session.product.trainer)),
        ):
            for button in buttons:
                button.setEnabled(enabled)
        self.save.setStyleSheet("font-weight: bold" if unsaved else "")
        self.progress.setText(describe_progress(session) if session else tr("Choose a result to review."))
        self.feature.setText(describe_feature(feature, session.product) if session and feature is not None else "")
        self.comparison.show_feature(None if feature is None else feature.geometry(), layer, self._project)

    def stop(self) -> None:
        """End the review. Unsaved verdicts stay with the layer, as any edit does."""
        self.result.setLayer(None)
        self.comparison.stop()


def _with_key(text: str, key: Qt.Key) -> str:
    """Add the system's own name for a key: on a Mac, the key marked "delete" is Backspace."""
    return f"{text} ({QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)})"


def _row(widgets: list[QWidget]) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row
