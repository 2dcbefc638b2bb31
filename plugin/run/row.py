"""One run in the drop panel: its progress, its outcome and what to do next."""

from __future__ import annotations

from collections import Counter

from qgis.PyQt.QtWidgets import QFrame, QHBoxLayout, QProgressBar, QPushButton, QVBoxLayout

from ...core.products import Grade
from ...processing_provider.results.wording import area, grade_counts, number, warning_lines
from ...processing_provider.translation import tr
from ..widgets.notices import plain_label
from .runs import Run, State
from .time_estimate import roughly, seconds_left


class RunRow(QFrame):
    def __init__(self, run: Run) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        self.run = run
        title, self.status, self.progress = plain_label(run.name), plain_label(), QProgressBar()
        title.setStyleSheet("font-weight: bold")
        self.warnings = plain_label()
        self.warnings.setStyleSheet("background: #ffd9d0; color: black; padding: 4px")
        self.cancel, self.again = QPushButton(tr("Cancel")), QPushButton(tr("Try again"))
        self.review, self.report = QPushButton(tr("Review")), QPushButton(tr("Report…"))
        self.deliver = QPushButton(tr("Deliver"))
        actions = QHBoxLayout()
        for widget in (self.progress, self.cancel, self.again, self.review, self.report, self.deliver):
            actions.addWidget(widget)
        layout = QVBoxLayout(self)
        for label in (title, self.status, self.warnings):
            layout.addWidget(label)
        layout.addLayout(actions)

    def refresh(self) -> None:
        state = self.run.state
        self.status.setText(f"{self._outcome()}\n{self.run.error}".strip())
        self.warnings.setText("\n".join(warning_lines(self.run.warnings)))
        self.warnings.setVisible(bool(self.run.warnings))
        self.progress.setValue(int(self.run.percent))
        for widget in (self.progress, self.cancel):
            widget.setVisible(state in (State.WAITING, State.RUNNING))
        self.again.setVisible(state in (State.FAILED, State.CANCELLED))
        for widget in (self.review, self.report, self.deliver):
            widget.setVisible(bool(self.run.result_id))

    def _outcome(self) -> str:
        if self.run.state is State.RUNNING and (left := seconds_left(self.run.marks)):
            return tr("Running: {time} left").format(time=roughly(left))
        if self.run.state is not State.DONE:
            return {
                State.WAITING: tr("Waiting"),
                State.RUNNING: tr("Running"),
                State.FAILED: tr("Failed. Nothing was mapped."),
                State.CANCELLED: tr("Cancelled. Nothing was written."),
            }[self.run.state]
        figures, product = self.run.figures, self.run.product
        counts: Counter[Grade | None] = Counter({grade: figures[grade.figure.upper()] for grade in product.grades})
        found = " ".join([f"{tr(product.wording.plural)}: {number(figures['COUNT'])}.", *grade_counts(product, counts)])
        return "\n".join([found, tr("Ground analysed: {area}.").format(area=area(figures["ANALYSED_M2"]))])
