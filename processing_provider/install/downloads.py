"""Downloads through QGIS's network stack, so that its proxy and its certificates apply."""

from __future__ import annotations

import io
import time
from collections.abc import Callable
from typing import IO

from qgis.core import QgsFeedback, QgsNetworkAccessManager
from qgis.PyQt.QtCore import QEventLoop, QTimer, QUrl
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ...core.errors import AftermapError, Cancelled
from .. import settings
from ..translation import tr

_PROXY_ERRORS = (
    QNetworkReply.NetworkError.ProxyAuthenticationRequiredError,
    QNetworkReply.NetworkError.ProxyConnectionClosedError,
    QNetworkReply.NetworkError.ProxyConnectionRefusedError,
    QNetworkReply.NetworkError.ProxyNotFoundError,
    QNetworkReply.NetworkError.ProxyTimeoutError,
)
# Before each try that follows one which got no further. A network that is down refuses at once.
_PAUSE_SECONDS = (1, 2, 4, 8, 15, 30)


def server_of(address: str) -> str:
    """Return the part of an address that is safe to show. A user name, a path or a query can hold a key."""
    url = QUrl(address)
    return f"{url.scheme()}://{url.host()}" + (f":{url.port()}" if url.port() > 0 else "")


def read_page(address: str, feedback: QgsFeedback) -> str:
    page = io.BytesIO()
    download(address, page, feedback)
    return page.getvalue().decode(errors="replace")


def download(
    address: str, file: IO[bytes], feedback: QgsFeedback, on_bytes: Callable[[int], None] = lambda _: None
) -> None:
    """Download into `file`. A dropped connection is resumed, for as long as that makes progress."""
    furthest = failures = 0
    while True:
        error, status = _request(address, file, feedback, on_bytes)
        if feedback.isCanceled():
            raise Cancelled
        if error == QNetworkReply.NetworkError.NoError:
            return
        # Qt would reuse the failed connection, with the certificates that were trusted when it was made.
        QgsNetworkAccessManager.instance().clearConnectionCache()
        failures = 0 if file.tell() > furthest else failures + 1
        furthest = max(furthest, file.tell())
        if failures > len(_PAUSE_SECONDS) or not furthest:
            raise AftermapError(_explain(error, status).format(server=server_of(address), where=settings.where()))
        again = time.monotonic() + (_PAUSE_SECONDS[failures - 1] if failures else 0)
        while time.monotonic() < again and not feedback.isCanceled():
            time.sleep(0.05)


def _request(
    address: str, file: IO[bytes], feedback: QgsFeedback, on_bytes: Callable[[int], None]
) -> tuple[QNetworkReply.NetworkError, int]:
    request = QNetworkRequest(QUrl(address))
    request.setAttribute(
        QNetworkRequest.Attribute.RedirectPolicyAttribute, QNetworkRequest.RedirectPolicy.NoLessSafeRedirectPolicy
    )
    request.setAttribute(
        QNetworkRequest.Attribute.CacheLoadControlAttribute, QNetworkRequest.CacheLoadControl.AlwaysNetwork
    )
    request.setAttribute(QNetworkRequest.Attribute.CacheSaveControlAttribute, False)
    resuming = file.tell() > 0
    if resuming:
        request.setRawHeader(b"Range", f"bytes={file.tell()}-".encode())
    reply = QgsNetworkAccessManager.instance().get(request)
    loop, pulse = QEventLoop(), QTimer()
    reply.finished.connect(loop.quit)
    pulse.timeout.connect(loop.quit)
    pulse.start(50)
    try:
        while not feedback.isCanceled():
            loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            status = reply.attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute) or 0
            if resuming and status == 200:  # The server has started again from the top.
                resuming = False
                file.seek(0)
                file.truncate()
            if status in (200, 206) and reply.bytesAvailable():
                file.write(reply.readAll().data())
                on_bytes(file.tell())
            if reply.isFinished():
                return reply.error(), status
        return QNetworkReply.NetworkError.OperationCanceledError, 0
    finally:
        reply.abort()
        reply.deleteLater()


def _explain(error: QNetworkReply.NetworkError, status: int) -> str:
    if error == QNetworkReply.NetworkError.SslHandshakeFailedError:
        return tr(
            "The certificate of {server} is not trusted. If your organisation has its own authority, import it under "
            "Settings > Options > Authentication > Manage Certificates."
        )
    if error in _PROXY_ERRORS:
        return tr("The proxy did not connect to {server}; check it under Settings > Options > Network.")
    if status >= 400:
        return tr("{server} answered with HTTP status %d; try again later, or set a mirror under {where}.") % status
    return tr(
        "{server} cannot be reached, or the connection broke. Check the network and the proxy under Settings > "
        "Options > Network, and try again. With no network, install from a folder."
    )
