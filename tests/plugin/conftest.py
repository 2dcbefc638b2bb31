import pytest
from aftermap.plugin.forms import Forms
from aftermap.plugin.review.panel import ReviewPanel
from aftermap.tests.support.in_qgis.drawn_layers import UTM, box
from aftermap.tests.support.in_qgis.waiting import wait_until
from qgis.core import QgsCoordinateReferenceSystem
from qgis.PyQt import sip


@pytest.fixture
def canvas(qgis_canvas):
    """The map, over the north-west corner of the generated scenes."""
    qgis_canvas.setDestinationCrs(QgsCoordinateReferenceSystem(UTM))
    qgis_canvas.window().show()
    qgis_canvas.setExtent(box(0, 0, 200).boundingBox())
    yield qgis_canvas
    qgis_canvas.window().hide()


@pytest.fixture
def review_panel(qgis_iface, project, canvas):
    qgis_iface.messageBar().clear_messages()
    panel = ReviewPanel(qgis_iface, project, Forms(qgis_iface))
    panel.setParent(None)
    panel.show()
    panel.activateWindow()
    wait_until(panel.isActiveWindow)
    yield panel
    panel.stop()
    sip.delete(panel)
