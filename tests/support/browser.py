"""The system's Chromium, headless, with an empty environment and only loopback."""

import contextlib
import shlex

from playwright.sync_api import expect, sync_playwright

from tests.support.namespaces import SYSTEM_PATH, system_program
from tests.support.needs import lacks, need

PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1200, "height": 760}}

_PATIENCE_MS = 40_000


@contextlib.contextmanager
def open_browser(enter, folder):
    """Playwright drives it through a pipe, which reaches into the namespace."""
    need("chromium")
    if not enter:
        lacks("a network namespace (unshare, nsenter and ip)")
    launcher = folder / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*enter, system_program("chromium")])} "$@"')
    launcher.chmod(0o755)
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=launcher,
            env={"PATH": SYSTEM_PATH, "HOME": str(folder)},
            args=["--disable-gpu", "--host-resolver-rules=MAP *.test 127.0.0.1"],
        )
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def open_page(browser, **device):
    """An uncaught exception in the page, or a breach of its security policy, fails the test."""
    faults = []
    with contextlib.closing(browser.new_context(**device)) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
    assert faults == []
