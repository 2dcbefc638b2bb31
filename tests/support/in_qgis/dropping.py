"""Drop files and layers on the panel, as a file manager or the Layers panel does, and wait for its runs."""

from qgis.core import QgsApplication, QgsMimeDataUtils
from qgis.PyQt.QtCore import QMimeData, QPointF, Qt, QUrl
from qgis.PyQt.QtGui import QDropEvent

from ....plugin.run.runs import State
from .waiting import wait_until


def drop(panel, data):
    offered = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
    event = QDropEvent(QPointF(), offered, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier)
    panel.dropEvent(event)
    wait_until(lambda: not QgsApplication.taskManager().tasks())
    return event


def files(*paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    return data


def layers(*given):
    return QgsMimeDataUtils.encodeUriList([QgsMimeDataUtils.Uri(layer) for layer in given])


def finish(panel):
    wait_until(lambda: all(run.state not in (State.WAITING, State.RUNNING) for run in panel.rows))
    return list(panel.rows)
