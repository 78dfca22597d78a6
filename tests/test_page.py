"""The operator's page in Chromium, against the real server and model."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import station
from support import marked

from superad.imaging.drawing import encode_png

DROP = """([bytes, name]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
NAME = "<img src=x onerror=alert(1)>.png"


def test_drop_see_the_reject_mark_it_good_see_it_pass_and_undo(tmp_path, model_file, good):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:  # CI always names one.
        pytest.skip("Install Chromium, or put its path in CHROMIUM.")
    expect.set_options(timeout=60_000)
    with station(tmp_path, model_file) as client, sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        faults, addresses = [], []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(str(client.base_url))

        def drop_and_see(word):
            page.evaluate(DROP, [list(encode_png(marked(good, 112, 45))), NAME])
            expect(page.locator("#verdict-word")).to_have_text(word)
            expect(page.locator("#message")).to_have_text("")

        drop_and_see("FAIL")
        expect(page.locator("#queue")).to_contain_text(NAME)
        expect(page.locator("#why-picture")).to_be_visible()
        page.keyboard.press("h")
        expect(page.locator("#show-heat")).not_to_be_checked()
        page.keyboard.press("g")
        expect(page.locator("#message")).to_contain_text("now passes")
        drop_and_see("PASS")
        page.click("#undo")
        expect(page.locator("#message")).to_contain_text("Back at version 1")
        drop_and_see("FAIL")
        page.locator("#threshold").fill("-1")
        expect(page.locator("#preview")).to_contain_text("of the last 3 parts (now 2)")
        looser = 1.5 * client.get("/api/models").json()[0]["threshold"]
        version = client.post("/api/threshold", json={"value": looser, "confirm": True}).json()
        expect(page.locator("#version")).to_have_text(f"version {version['id']}")
        page.locator("#threshold").fill("1")
        page.once("dialog", lambda question: question.dismiss())
        page.click("#apply")
        expect(page.locator("#message")).to_contain_text("Confirm it if you mean it")
        assert not faults
        assert all(each.startswith(str(client.base_url)) for each in addresses)
