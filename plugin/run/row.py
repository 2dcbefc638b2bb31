"""One run in the drop panel: its progress, its outcome and what to do next."""

from __future__ import annotations

from qgis.PyQt.QtWidgets import QFrame, QHBoxLayout, QProgressBar, QPushButton, QVBoxLayout

from ...processing_provider.results.wording import area, number
from ...processing_provider.translation import tr
from ..widgets.notices import plain_label
from .runs import Run, State
from .time_estimate import DAMAGE


class RunRow(QFrame):
    def __init__(self, run: Run) -> None:
        super().__init__(frameShape=QFrame.Shape.StyledPanel)
        self.run = run
        title, self.status, self.progress = plain_label(run.name), plain_label(), QProgressBar()
        title.setStyleSheet("font-weight: bold")
        self.cancel, self.again = QPushButton(tr("Cancel")), QPushButton(tr("Try again"))
        self.review, self.report = QPushButton(tr("Review")), QPushButton(tr("Report…"))
        actions = QHBoxLayout()
        for widget in (self.progress, self.cancel, self.again, self.review, self.report):
            actions.addWidget(widget)
        layout = QVBoxLayout(self)
        layout.addWidget(title)
        layout.addWidget(self.status)
        layout.addLayout(actions)

    def refresh(self) -> None:
        state = self.run.state
        self.status.setText("\n".join([self._outcome(), *self.run.notes]))
        self.progress.setValue(int(self.run.percent))
        for widget in (self.progress, self.cancel):
            widget.setVisible(state in (State.WAITING, State.RUNNING))
        self.again.setVisible(state in (State.FAILED, State.CANCELLED))
        for widget in (self.review, self.report):
            widget.setVisible(bool(self.run.result_id))

    def _outcome(self) -> str:
        if self.run.state is not State.DONE:
            return {
                State.WAITING: tr("Waiting"),
                State.RUNNING: tr("Running"),
                State.FAILED: tr("Failed. Nothing was mapped."),
                State.CANCELLED: tr("Cancelled. Nothing was written."),
            }[self.run.state]
        figures = self.run.figures
        if self.run.algorithm == DAMAGE:
            found = tr("Buildings: {count}. Damaged or destroyed: {hit}. Possibly damaged: {unsure}.").format(
                count=number(figures["COUNT"]),
                hit=number(figures["DESTROYED"] + figures["DAMAGED"]),
                unsure=number(figures["POSSIBLY_DAMAGED"]),
            )
            if figures["NOT_ANALYSED"]:
                found += " " + tr("Not analysed: {count}.").format(count=number(figures["NOT_ANALYSED"]))
        else:
            found = tr("Landslides: {count}.").format(count=number(figures["COUNT"]))
        return "\n".join([found, tr("Ground analysed: {area}.").format(area=area(figures["ANALYSED_M2"]))])
