import pytest
from aftermap.plugin.forms import Forms
from aftermap.plugin.review.panel import ReviewPanel
from aftermap.tests.support.waiting import wait_until
from qgis.PyQt import sip


@pytest.fixture
def review_panel(qgis_iface, project):
    qgis_iface.messageBar().clear_messages()
    panel = ReviewPanel(qgis_iface, project, Forms(qgis_iface))
    panel.setParent(None)
    panel.show()
    panel.activateWindow()
    wait_until(panel.isActiveWindow)
    yield panel
    panel.stop()
    sip.delete(panel)
