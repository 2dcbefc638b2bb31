"""The system's Chromium, with the network off."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

DESKTOP: dict[str, Any] = {"viewport": {"width": 1280, "height": 760}}
PHONE = {"viewport": {"width": 360, "height": 680}, "device_scale_factor": 2, "is_mobile": True, "has_touch": True}
_QUIET = "gpu quic background-networking component-update sync"


@contextmanager
def chromium() -> Iterator[Browser]:
    flags = ["--no-first-run", *(f"--disable-{each}" for each in _QUIET.split())]
    program = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as driver, closing(driver.chromium.launch(executable_path=program, args=flags)) as browser:
        yield browser


@contextmanager
def opened(browser: Browser, path: Path, screen: dict[str, Any] = DESKTOP) -> Iterator[Page]:
    """Open a file, and fail if it raises or logs an error, shows a dialog, or asks for anything outside itself."""
    with closing(browser.new_context(offline=True, **screen)) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: faults.extend([message.text] * (message.type == "error")))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda each: faults.extend([each.url] * (not each.url.startswith(("data:", path.as_uri())))))
        page.goto(path.as_uri())
        yield page
        assert not faults, faults


def settle(page: Page) -> None:
    """Wait until every tile is loaded and has faded in."""
    page.wait_for_function(
        "() => [...document.querySelectorAll('.leaflet-tile')].every((each) => each.style.opacity === '1')"
    )
