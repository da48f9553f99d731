"""Browsers that are signed in to the dashboard."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from longwatch.access import tokens
from tests.support import patient
from tests.support.rig import PATIENCE

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "color_scheme": "dark"}
HOSTILE = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"

# The first is the same engine without the browser's own windows, and takes under half the CPU.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")

# Playwright acts only on what is visible, so it now waits for a page's styles and scripts.
HIDE_UNTIL_LOADED = """{
    const veil = new CSSStyleSheet();
    veil.replaceSync("html { visibility: hidden }");
    document.adoptedStyleSheets.push(veil);
    addEventListener("load", () => veil.replaceSync(""));
}"""
KEEP_WHAT_IS_SAID = """addEventListener("DOMContentLoaded", () => {
    const said = document.querySelector("[role=status]"), kept = document.documentElement.dataset;
    const keep = () => (kept.said = said.textContent || kept.said);
    if (said) new MutationObserver(keep).observe(said, { childList: true });
})"""

expect.set_options(timeout=1000 * PATIENCE)


def launch(playwright):
    program = next(filter(None, map(shutil.which, PROGRAMS)))
    return playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def visit(chromium, rig):
    """Signs a new browser in. It must ask no other host, break no policy and run no stray code."""
    contexts, faults = [], []

    def open_page(device=DESKTOP):
        contexts.append(context := chromium.new_context(**device))
        context.set_default_timeout(1000 * PATIENCE)
        for script in (HIDE_UNTIL_LOADED, KEEP_WHAT_IS_SAID):
            context.add_init_script(script)
        page, own = context.new_page(), rig.runtime.settings.web.url
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.goto(tokens.sign_in_link(rig.runtime))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def browser(pool, site):
    """Signed in, without Chromium."""
    with patient.Client(base_url=site.url, headers={"Origin": site.url}) as web:
        web.get(pool.ask("dashboard")["url"])
        yield web


def has_said(page, words):
    """Its latest notice, which may have faded by now."""
    expect(page.locator("html")).to_have_attribute("data-said", re.compile(re.escape(words)))


def fits(page):
    page.wait_for_load_state()
    assert page.evaluate("[document.documentElement.scrollWidth, window.ran]") == [
        page.viewport_size["width"],
        None,
    ]
