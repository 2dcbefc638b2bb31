"""Aftermap's menu, toolbar and layer actions. The panels load when first opened, to keep QGIS's start quick."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from qgis.core import Qgis, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction, QDockWidget, QMenu

from ..core.jobs import JOBS
from ..core.products import PRODUCTS, Goal
from ..processing_provider.algorithms.base_algorithm import icon_named
from ..processing_provider.translation import tr
from .deliver.menu import DeliverMenu
from .deliver.relief import ReliefWatch
from .engine_setup import engine_actions
from .forms import Forms
from .review.edits import ResultWatch

if TYPE_CHECKING:
    from .review.panel import ReviewPanel
    from .run.drop_panel import DropPanel


class Desktop:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._forms, self._watch = Forms(iface), ResultWatch(QgsProject.instance())
        self._relief = ReliefWatch(iface, QgsProject.instance())
        self._drop_panel: DropPanel | None = None
        self._review_panel: ReviewPanel | None = None
        self._menu = QMenu("Aftermap", iface.mainWindow())
        self._menu.setIcon(icon_named("aftermap"))
        steps = [
            self._action("aftermapMap", "aftermap", tr("Map landslides or damage…"), self.show_drop_panel),
            self._action("aftermapReview", "review", tr("Review a result…"), self.review),
            self._action("aftermapReport", "situation_report", tr("Make a situation report…"), self._forms.report),
        ]
        self._menu.addActions(steps)
        self._menu.addMenu(DeliverMenu(self._forms, self._forms.current_result, self._menu))
        self._menu.addAction(self._action("aftermapLayout", "", tr("Edit the report layout…"), self._forms.edit_layout))
        self._menu.addSeparator()
        self._engine_actions = engine_actions(iface)
        self._menu.addActions(self._engine_actions)
        iface.rasterMenu().addMenu(self._menu)
        self._toolbar = iface.addToolBar("Aftermap")
        self._toolbar.setObjectName("aftermapToolbar")
        self._toolbar.addActions(steps)
        self._layer_actions = [
            self._action(f"aftermap_{goal.job}", goal.job, f"{tr(JOBS[goal.job].title)}…", partial(self._offer, goal))
            for product in PRODUCTS.values()
            for goal in product.goals[:1]
        ]
        for action in self._layer_actions:
            iface.addCustomActionForLayerType(action, "Aftermap", Qgis.LayerType.Raster, True)

    def _action(self, name: str, icon: str, text: str, then: Callable[[], object]) -> QAction:
        action = QAction(text, self._menu)
        action.setObjectName(name)
        if icon:
            action.setIcon(icon_named(icon))
        action.triggered.connect(lambda: then())
        return action

    def show_drop_panel(self) -> DropPanel:
        if self._drop_panel is None:
            from .run.drop_panel import DropPanel

            self._drop_panel = DropPanel(self._iface, QgsProject.instance(), self.review, self._forms)
            self._iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self._drop_panel)
        self._drop_panel.setUserVisible(True)
        return self._drop_panel

    def review(self, result: QgsVectorLayer | None = None) -> ReviewPanel:
        if self._review_panel is None:
            from .review.panel import ReviewPanel

            self._review_panel = ReviewPanel(self._iface, QgsProject.instance(), self._forms)
            self._iface.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self._review_panel)
        self._review_panel.setUserVisible(True)
        self._review_panel.review(result or self._forms.current_result())
        return self._review_panel

    def _offer(self, goal: Goal) -> None:
        selected = self._iface.layerTreeView().selectedLayers()
        self.show_drop_panel().form.show_images(
            [layer for layer in selected if isinstance(layer, QgsRasterLayer)], goal
        )

    def remove(self) -> None:
        self._forms.close()
        panels: list[QDockWidget] = [panel for panel in (self._drop_panel, self._review_panel) if panel is not None]
        for panel in panels:
            panel.stop()
            self._iface.removeDockWidget(panel)
        self._watch.stop()
        self._relief.stop()
        for action in self._layer_actions:
            self._iface.removeCustomActionForLayerType(action)
        # At once, not later: a reload makes new ones with the same names before the event loop runs again.
        for part in (*panels, *self._engine_actions, self._toolbar, self._menu):
            sip.delete(part)
