"""A remote COG on a server that misbehaves."""

import os
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE, Popen

import numpy as np
import pytest
import rasterio.shutil
from aftermap.tests.support.synthetic import write_raster


class Ranges(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        if not self.path.endswith(".tif"):
            self.send_error(404)
            return
        first, last = map(int, (self.headers["Range"] or f"0-{len(server.body)}").removeprefix("bytes=").split("-"))
        fault = server.faults.pop() if server.faults and first >= server.faults_from else None
        if fault == 503:
            self.send_error(503)
            return
        part = server.body[first : last + 1]
        self.send_response(206 if self.headers["Range"] else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(server.body)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        if fault == "stall":
            server.closing.wait(60)
        elif self.command == "GET":
            self.wfile.write(part[: len(part) // 2] if fault == "cut" else part)

    do_HEAD = do_GET


READER = """
import sys, zlib
from aftermap.core.errors import InputError
from aftermap.core.progress import Progress
from aftermap.engine.dispatch import apply_settings
from aftermap.engine.raster.scene import Scene
apply_settings()
for address in sys.stdin:
    try:
        with Scene(address.strip(), mask_cloud=False) as scene:
            print(zlib.crc32(scene.read(scene.grid(1), scene.grid(1).box, Progress()).rgb.tobytes()), flush=True)
    except InputError as error:
        print(error, flush=True)
"""


@pytest.fixture(scope="module")
def reader():
    """One warm process for all reads, as QGIS's worker is."""
    impatient = os.environ | {"GDAL_HTTP_LOW_SPEED_TIME": "1", "GDAL_HTTP_RETRY_DELAY": "0.01"}
    with Popen([sys.executable, "-c", READER], stdin=PIPE, stdout=PIPE, text=True, env=impatient) as process:
        yield process


@pytest.fixture
def server(reader, tmp_path):
    def publish(seed):
        rgb = np.random.default_rng(seed).integers(1, 250, (256, 256, 3), np.uint8)
        rasterio.shutil.copy(write_raster(tmp_path / "plain.tif", rgb), tmp_path / "cog.tif", "COG")
        server.body, server.checksum = (tmp_path / "cog.tif").read_bytes(), str(zlib.crc32(rgb.tobytes()))

    def read():
        print(f"http://127.0.0.1:{server.server_port}/{tmp_path.name}.tif", file=reader.stdin, flush=True)
        return reader.stdout.readline().strip()

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        server.faults, server.faults_from, server.closing = [], 0, threading.Event()
        server.publish, server.read = publish, read
        publish(0)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize(("fault", "offset"), [(503, 0), (503, 1), ("cut", 1), ("stall", 1)])
def test_a_read_is_repeated_after_a_passing_fault(server, fault, offset):
    server.faults, server.faults_from = [fault] * 2, offset
    assert server.read() == server.checksum
    assert not server.faults


def test_a_server_that_was_down_is_asked_afresh(server):
    server.faults = [503] * 1000
    assert "cannot be read from its server" in server.read()
    server.faults = []
    assert server.read() == server.checksum


def test_a_replaced_file_is_read_afresh(server):
    server.read()
    server.publish(1)
    assert server.read() == server.checksum
