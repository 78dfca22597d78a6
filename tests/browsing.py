"""The station's page in Chromium, which can reach nothing but loopback."""

import os
import shutil
from contextlib import contextmanager

from equipment import missing
from playwright.sync_api import expect, sync_playwright

from superad.imaging.drawing import encode_png

PANEL = {"width": 1024, "height": 768}
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
_DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, data] of files) dataTransfer.items.add(new File([new Uint8Array(data)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or missing("Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


class Screen:
    """A touch panel, in a time zone that is not UTC."""

    def __init__(self, page):
        self.page, self.at = page, page.locator

    def go(self, place):
        self.page.evaluate("(place) => { location.hash = `#/${place}`; }", place)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=name.isalpha())

    def press(self, *names):
        """While a dialog is open, its own buttons are meant."""
        for name in names:
            self.button(name).and_(self.at(":not(body:has(dialog[open]) main *)")).first.click()

    def type(self, label, text):
        field = self.page.get_by_label(label).and_(self.at("input")).last
        field.fill(text)
        field.blur()

    def shows(self, text, where="body", seconds=None):
        expect(self.at(where)).to_contain_text(text, timeout=seconds and 1000 * seconds)

    def verdict(self, word, seconds=None):
        expect(self.at("#verdict strong")).to_have_text(word, timeout=seconds and 1000 * seconds)
        assert (self.at("#verdict").get_attribute("data-tone") == "pass") == (word == "PASS")

    def drop(self, **images):
        self.page.evaluate(_DROP, [[f"{n}.png", [*_file(each)]] for n, each in images.items()])

    def upload(self, where, name, images):
        files = [
            {"name": f"{name} {number}.png", "mimeType": "image/png", "buffer": _file(each)}
            for number, each in enumerate(images)
        ]
        self.at(f"{where} input[type=file]").set_input_files(files)

    def drag(self, *points):
        """Through points in the pixels of the picture that is shown."""
        expect(self.at(".viewer")).to_have_attribute("data-state", "shown")
        on_screen = """(canvas, points) => points.map(([x, y]) =>
          new DOMPoint(x, y).matrixTransform(canvas.getScreenCTM())).map(({ x, y }) => [x, y])"""
        first, *others = self.at(".canvas").evaluate(on_screen, [[*each] for each in points])
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for each in others:
            self.page.mouse.move(*each)
        self.page.mouse.up()

    def too_small(self):
        """Controls that a gloved finger would miss, and a page that is wider than the panel."""
        return self.page.evaluate("""() => [
          ...[...document.querySelectorAll("a:not(.dot), button, select, input, summary")]
            .map((each) => each.closest("label") ?? each)
            .filter((each) => each.checkVisibility() && each.getBoundingClientRect().height < 43.5),
          ...[document.documentElement].filter((each) => each.scrollWidth > each.clientWidth),
        ].map((each) => each.outerHTML.slice(0, 120))""")


def _file(image):
    return image if isinstance(image, bytes) else encode_png(image)


@contextmanager
def screen_of(browser, client, place="live"):
    """At the end, no script has failed and nothing but the station was asked."""
    options = {"viewport": PANEL, "has_touch": True, "timezone_id": "Asia/Kolkata"}
    with browser.new_context(**options) as context:
        page, faults, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"{client.base_url}#/{place}")
        yield Screen(page)
    assert not faults
    assert all(each.startswith(str(client.base_url)) for each in addresses)
