"""The review panel's widgets and their layout."""

from __future__ import annotations

import enum
from collections.abc import Callable

from qgis.core import Qgis
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEvent, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent, QKeySequence
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from ...core.products import Product
from ...core.reviews import NOTE
from ...processing_provider.results.layers import value_of
from ...processing_provider.results.wording import grade_name
from ...processing_provider.translation import tr
from ..widgets.layer_picker import LayerPicker
from ..widgets.notices import plain_label
from .comparison import Comparison
from .outline_tool import OutlineTool
from .revisions import Revisions
from .session import ReviewSession
from .text import describe_outlining, describe_progress, describe_subject

Key = Qt.Key


class Mode(enum.IntEnum):
    ALL = 0
    SAMPLE = 1
    SELECTION = 2
    VIEW = 3
    SWEEP = 4


class Controls(QWidget):
    """Presses its buttons by their keys, ahead of QGIS's own shortcuts, while it has the focus."""

    graded = pyqtSignal(object)
    escaped = pyqtSignal()

    def __init__(self) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)
        self._by_key: dict[int, QPushButton] = {}
        self.comparison = Comparison()
        self.result = LayerPicker(Qgis.LayerFilter.PolygonLayer, tr("Choose a result…"))
        self.mode = QComboBox()
        self.mode.addItems(
            [
                tr("Most useful first"),
                tr("Random sample"),
                tr("Only the selection"),
                tr("Only this view"),
                tr("Sweep the area"),
            ]
        )
        self.sample_size = QSpinBox(minimum=10, maximum=2000, singleStep=50, value=100)
        self.draw = self._button(tr("Draw a sample"))
        self.feature, self.progress = plain_label(), plain_label()
        self.feature.setStyleSheet("font-weight: bold")
        self.feature.setMinimumHeight(2 * self.fontMetrics().lineSpacing())  # The buttons stay put when it wraps.
        self.note = QLineEdit(placeholderText=tr("Note (N)"), maxLength=250)
        self.type = QComboBox()
        self.confirm, self.reject = self._button("", Key.Key_Return), self._button("", Key.Key_Delete)
        self.grades: list[QPushButton] = []
        self._grade_grid = QGridLayout()
        self.back, self.skip = self._button(tr("← Back"), Key.Key_Left), self._button(tr("Skip →"), Key.Key_Right)
        self.undo = self._button(with_key(tr("Undo"), Key.Key_Backspace), Key.Key_Backspace)
        self.pick = self._button(
            with_key(tr("Open"), Key.Key_P), Key.Key_P, tr("Click a feature on the map to open it.")
        )
        self.outline = self._button(
            with_key(tr("Outline"), Key.Key_O), Key.Key_O, tr("Click what was missed, to outline it.")
        )
        for tool in (self.pick, self.outline):
            tool.setCheckable(True)
        self.improve = self._button(
            tr("Improve from my verdicts"), tip=tr("Saves, and updates what nobody has reviewed.")
        )
        self.take_back, self.cancel = self._button(tr("Undo the improvement")), self._button(tr("Cancel"))
        self.status = plain_label()
        self.save, self.report, self.more = (
            self._button(tr("Save")),
            self._button(tr("Deliver")),
            self._button(tr("More")),
        )
        self.more.setMenu(menu := QMenu(self))
        self.follow = menu.addAction(tr("Follow on the map"))
        self.follow.setCheckable(True)
        self.follow.setChecked(True)
        self.rename = menu.addAction(tr("Reviewer's name…"))
        menu.addSeparator()
        self.by_hand = menu.addMenu(tr("Grade footprints by hand"))
        self.merge, self.train = menu.addAction(tr("Merge with other results…")), menu.addAction(tr("Train a model…"))
        for pane in self.comparison.panes:
            pane.setFocusProxy(self)
        for box in (self.result, self.mode, self.type, *(pane.picker for pane in self.comparison.panes)):
            box.activated.connect(lambda: self.setFocus())
        self._lay_out()

    def _button(self, text: str, key: Qt.Key | None = None, tip: str = "") -> QPushButton:
        button = QPushButton(text, focusPolicy=Qt.FocusPolicy.NoFocus, toolTip=tip)
        if key is not None:
            self._by_key[key] = button
        return button

    def _lay_out(self) -> None:
        side = QVBoxLayout()
        side.setSpacing(4)
        for row in ([self.sample_size, self.draw], [self.progress], [self.feature], [self.confirm, self.reject]):
            side.addLayout(_row(row))
        side.addLayout(self._grade_grid)
        for row in ([self.type, self.note], [self.back, self.skip, self.undo]):
            side.addLayout(_row(row))
        side.addStretch()
        top = _row([self.result, self.mode, self.pick, self.outline, self.improve, self.save, self.report, self.more])
        top.setStretch(0, 1)
        news = _row([self.status, self.take_back, self.cancel])
        news.setStretch(0, 1)
        body, layout = QHBoxLayout(), QVBoxLayout(self)
        body.addWidget(self.comparison, 5)
        body.addLayout(side, 2)
        layout.addLayout(top)
        layout.addLayout(news)
        layout.addLayout(body, 1)
        layout.setContentsMargins(6, 0, 6, 4)

    def show_product(self, product: Product | None) -> None:
        """Offer a product's grades, types and modes."""
        self._by_key = {key: button for key, button in self._by_key.items() if button not in self.grades}
        while self.grades:
            sip.delete(self.grades.pop())
        for place, grade in enumerate(product.grades if product else ()):
            self.grades.append(self._button(f"{grade.key}  {grade_name(grade)}", getattr(Key, f"Key_{grade.key}")))
            self.grades[-1].clicked.connect(lambda _, grade=grade: self.graded.emit(grade))
            self._grade_grid.addWidget(self.grades[-1], place // 2, place % 2)
        self.type.clear()
        self.type.addItem(tr("No type"))
        for name in product.types if product else ():
            self.type.addItem(tr(name), name)
        self.type.setVisible(self.type.count() > 1)
        self.mode.setCurrentIndex(Mode.ALL)
        self.mode.model().item(Mode.SAMPLE).setEnabled(bool(product and product.wording.estimate))

    def show_state(self, session: ReviewSession | None, outliner: OutlineTool, revisions: Revisions) -> None:
        """Label the controls, and enable those that can be used now."""
        is_outlining, is_busy = outliner.isActive(), revisions.run is not None
        is_free = bool(session and session.ready and not revisions.is_locked(session.layer))
        feature = session.current if session and not session.selected else None
        has_targets, is_drafting = bool(session and session.targets), bool(outliner.clicks)
        can_judge = is_free and (outliner.has_outline if is_drafting else has_targets)
        is_cell = bool(session and session.sweep and session.sweep.current and not (has_targets or is_drafting))
        has_answer = is_drafting or feature is None or bool(session and session.can_confirm(feature))
        unsaved = bool(session and session.layer.isModified())
        for widgets, enabled in (
            ([self.confirm], (can_judge and has_answer) or (is_free and is_cell)),
            ([self.reject], is_drafting or can_judge),
            (self.grades, can_judge),
            ([self.note, self.type], can_judge and not is_drafting),
            ([self.back, self.skip], bool(session and (session.order or session.sweep))),
            ([self.draw], is_free),
            ([self.undo], unsaved or is_drafting),
            ([self.save], unsaved),
            ([self.mode, self.pick, self.outline, self.report], session is not None),
            ([self.merge], session is not None and not is_busy),
            ([self.improve], bool(session and session.product.refiner) and not is_busy),
            ([self.comparison.update_result], bool(session and session.product.goals) and not is_busy),
            ([self.train], bool(session and session.product.trainer)),
        ):
            for widget in widgets:
                widget.setEnabled(enabled)
        for widget in (self.sample_size, self.draw):
            widget.setVisible(bool(session and session.sampling))
        self.take_back.setVisible(bool(session and session.layer.id() in revisions.undoable) and not is_busy)
        self.cancel.setVisible(is_busy)
        self.outline.setChecked(is_outlining)
        self.save.setStyleSheet("font-weight: bold" if unsaved else "")
        confirm = tr("Keep") if is_drafting else tr("Cell done") if is_cell else tr("Confirm")
        reject = tr("Discard") if is_drafting else tr(session.product.wording.reject) if session else tr("Reject")
        self.confirm.setText(with_key(confirm, Key.Key_Return))
        self.reject.setText(with_key(reject, Key.Key_Delete))
        self.status.setText(revisions.status)
        self.status.setVisible(bool(revisions.status))
        self.progress.setText(
            describe_progress(session) if session else tr("Choose a result. To grade plain footprints, press More.")
        )
        lines = [describe_subject(session)] if session and not is_drafting and (has_targets or not is_outlining) else []
        self.feature.setText("\n".join([*lines, describe_outlining(outliner)] if is_outlining else lines))
        if not self.note.isModified():
            self.note.setText("" if feature is None else str(value_of(feature, NOTE) or ""))
        kind = session and feature is not None and value_of(feature, session.product.type_field)
        self.type.setCurrentIndex(max(0, self.type.findData(kind)))

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress) and (action := self._action(event)):
            event.accept()
            # A key that is held down must not pass verdicts on features that nobody saw.
            if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
                action()
            return True
        return super().event(event)

    def _action(self, event: QKeyEvent) -> Callable[[], object] | None:
        key = Key.Key_Return if event.key() == Key.Key_Enter else event.key()
        if self.note.hasFocus():  # Enter ends the note, and is no verdict.
            return self.setFocus if key in (Key.Key_Return, Key.Key_Escape) else None
        if not self.hasFocus():
            return None
        if event.matches(QKeySequence.StandardKey.Undo):
            return self.undo.click
        if event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier):
            return None
        others = {Key.Key_N: self.note.setFocus, Key.Key_Escape: self.escaped.emit}
        return self._by_key[key].click if key in self._by_key else others.get(key)


def with_key(text: str, key: Qt.Key) -> str:
    """Add the system's own name for a key: on a Mac, the key marked "delete" is Backspace."""
    name = "Enter" if key == Key.Key_Return else QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)
    return f"{text} ({name})"


def _row(widgets: list[QWidget]) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row
