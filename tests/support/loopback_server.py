"""Serves a folder on loopback, as a mirror, a proxy and a map server do. It runs in the engine's Python.

Each request is added to `requests.log`. `faults.json` maps the end of a path to what goes wrong with it.
"""

import base64
import json
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

FOLDER = Path(sys.argv[1])


def draw_map(query):
    """The answer to a WMS request. Ground that the server has no imagery for is opaque white."""
    import cv2
    import numpy
    import rasterio
    from rasterio.warp import Resampling, reproject

    width, height = int(query["WIDTH"]), int(query["HEIGHT"])
    transform = rasterio.transform.from_bounds(*map(float, query["BBOX"].split(",")), width, height)
    bgr = numpy.full((3, height, width), 255, "uint8")
    with rasterio.open(FOLDER / f"{query['LAYERS']}.tif") as source:
        reproject(
            source.read((3, 2, 1)),
            bgr,
            src_transform=source.transform,
            src_crs=source.crs,
            dst_transform=transform,
            dst_crs=query["CRS"],
            resampling=Resampling.bilinear,
            init_dest_nodata=False,
        )
    return cv2.imencode(".png", numpy.moveaxis(bgr, 0, -1))[1].tobytes()


class Handler(BaseHTTPRequestHandler):
    down_until = 0

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body) if length is None else length, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        query = {name.upper(): value for name, value in parse_qsl(url.query)}
        faults = json.loads((FOLDER / "faults.json").read_text())
        fault = next((fault for end, fault in faults.items() if unquote(url.path).endswith(end)), None)
        # A proxy is asked for whole addresses. This one answers from its own folder, and forwards nothing.
        password = (self.headers["Proxy-Authorization"] or "").removeprefix("Basic ")
        if url.netloc and base64.b64decode(password).decode() != faults.get("proxy", ""):
            return self.answer(407, Proxy_Authenticate='Basic realm="office"')
        with (FOLDER / "requests.log").open("a") as log:
            print(self.path, self.headers["Range"] or "", file=log)
        if query.get("REQUEST") == "GetMap":
            return self.answer(200, draw_map(query), Content_Type="image/png")
        file = FOLDER / unquote(url.path).lstrip("/")
        file = file / "index.html" if file.is_dir() else file
        if fault == "cut, then down":
            if not self.headers["Range"]:
                Handler.down_until = time.monotonic() + 2
            fault = 503 if self.headers["Range"] and time.monotonic() < Handler.down_until else "cut"
        if isinstance(fault, int) or not file.is_file():
            return self.answer(fault or 404)
        body = {"empty": b"", "portal": b"<html>Sign in to use this network</html>"}.get(fault)
        if body is not None:
            return self.answer(200, body)
        if fault == "stall":
            self.answer(200, b"x" * 100, 10**6)
            return time.sleep(30)
        body = file.read_bytes()
        headers = {"Accept_Ranges": "bytes", "Content_Type": {".png": "image/png"}.get(file.suffix, "text/xml")}
        if self.headers["Range"] and fault != "cut, no ranges":
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            part = body[int(first) : int(last or len(body)) + 1]
            span = f"bytes {first}-{int(first) + len(part) - 1}/{len(body)}"
            return self.answer(206, part, Content_Range=span, **headers)
        cut = fault == "cut" or (fault == "cut, no ranges" and not self.headers["Range"])
        return self.answer(200, body[: len(body) // 2] if cut else body, len(body), **headers)

    do_HEAD = do_GET


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    if len(sys.argv) > 2:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*sys.argv[2:])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()  # It ends with the tests, even if they crash.
