"""The page in Chromium, against the real server and model."""

import csv
import re
import sqlite3
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from browsing import chromium, screen_of
from equipment import camera_folder
from playwright.sync_api import expect
from serving import held, quick_station
from support import marked, wait_for

from superad import Detector
from superad.model.file import read_model
from superad.station import status
from superad.station.drafts import fitting

MARKUP = "<img src=x onerror=alert(1)>"
# The page has two seconds. The rest is for a test machine that is busy with other work.
SOON = 4


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_from_an_empty_station_to_a_live_product_with_zones_and_a_caught_defect(
    browser, kit, tmp_path, monkeypatch
):
    monkeypatch.setattr(fitting, "LOW_PRIORITY", 0)
    camera = camera_folder(tmp_path / "camera", kit.parts[0])
    with (
        quick_station(kit, tmp_path / "data", "--camera", camera) as client,
        screen_of(browser, client) as screen,
    ):
        screen.verdict("NOT SET UP")
        screen.page.get_by_role("link", name="Set up a product").click()
        screen.type("Name", MARKUP)
        screen.press("Begin", "Take a picture")
        screen.shows("100% of its best")
        screen.shows("A fit needs at least 5")
        expect(screen.button("Next")).to_be_disabled()
        screen.upload(
            "main", "good", [b"no image", *kit.parts[1:], kit.parts[1], kit.parts[2] // 8]
        )
        screen.shows("good 0.png is not a PNG")
        screen.shows("good 8.png is already there, as good 1.png")
        screen.shows("9 good images")
        screen.at(".tile", has_text="Look").click()
        screen.shows("Too dark", "dialog")
        screen.press("Drop this image")
        screen.shows("8 good images")
        client.patch("/api/drafts/1", json={"options": {"short_side": 112}})
        assert not screen.too_small()

        screen.press("Next")
        screen.press("Cancel")
        screen.shows("The fit was cancelled")
        screen.press("Fit again")
        screen.page.reload()  # Neither the images nor the running fit are lost.
        screen.shows("Zones are optional")
        screen.drag((66, 60), (96, 90))
        screen.page.get_by_label("Do not inspect").check()
        screen.press("Circle")
        screen.drag((40, 36), (60, 36))
        screen.type("Name", "sealing face")
        screen.press("Polygon")
        screen.at(".canvas").press("Enter")
        screen.at(".canvas").press("Delete")
        screen.press("Another image")
        screen.shows("move them onto it again", "dialog")
        screen.press("Cancel")
        assert not screen.too_small()
        screen.press("Next")
        screen.shows("Distinct images", seconds=120)

        screen.press("Next")
        screen.upload("[aria-label='Good parts']", "new", [kit.good()])
        screen.upload("[aria-label='Defective parts']", "bad", [kit.bad()])
        screen.shows(re.compile("1 of 1Defects caught0 of 1Good"))
        screen.type("Threshold", "50")
        screen.shows("1 defective part would pass")
        screen.press("Next", "Go live…", "Go live")
        screen.shows("far from the fitted", "dialog")
        screen.press("Cancel")
        screen.go("setup/1/check")
        screen.press("As fitted")
        screen.shows("1 of 1Defects caught")
        assert not screen.too_small()
        screen.press("Next", "Go live…", "Go live")
        screen.page.get_by_role("link", name="Watch the line").click()

        camera_folder(camera, stamped := marked(kit.good(), 81, 75, 8), kit.bad())
        for word in ("PASS", "FAIL"):
            screen.press("Trigger")
            screen.verdict(word)
        screen.shows("Defect found in sealing face", "#verdict")
        base = read_model(
            tmp_path / "data/drafts" / client.get("/api/drafts/1").json()["base"]["file"]
        )
        assert (
            not Detector.from_model(base).predict(stamped).passed
        )  # It is the zone that passed it.
        screen.shows(MARKUP, "#changeover")


def test_green_means_this_part_now_from_a_healthy_station(browser, kit, tmp_path, monkeypatch):
    def green():
        client.inspect(kit.good())
        screen.verdict("PASS")

    camera = camera_folder(tmp_path / "camera")
    flags = ("--watch", camera, "--max-upload-mb", 0.5)
    with (
        quick_station(kit, tmp_path / "data", kit.model, kit.other, *flags) as client,
        screen_of(browser, client) as screen,
    ):
        green()
        screen.shows(re.compile(r"\d s ago"), "#verdict")
        camera.rmdir()
        screen.verdict("FAULT", SOON)
        camera.mkdir()
        screen.verdict("WAITING")

        green()
        with closing(sqlite3.connect(tmp_path / "data/station.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            screen.shows("locked", "#verdict", SOON)
        green()
        assert client.inspect(bytes(600_000)).status_code == 413
        screen.shows("The last part was not inspected", "#verdict", SOON)

        green()
        with held(status.Watch, "status"):
            screen.verdict("NO ANSWER", SOON)
        screen.verdict("PASS")
        client.post("/api/models/active", json={"name": "other"})
        screen.verdict("WAITING", SOON)

        green()
        screen.at(".canvas").click()
        client.inspect(kit.bad())
        screen.verdict("FAIL", SOON)
        client.inspect(b"no image")
        screen.shows("reject it", "#verdict")
        screen.shows("1Errors")
        screen.shows("2", "#to-review")

        green()
        with held(Detector, "predict") as waiting:
            screen.drop(first=kit.bad())
            screen.verdict("BUSY", SOON)
            assert waiting.is_set()
            screen.drop(second=kit.good(), large=bytes(600_000))
            screen.shows("Inspecting 1 of 3")
            screen.at("#changeover").click()
            screen.page.get_by_label("flange").check()
            screen.press("Change over")
            screen.shows("flange", "#changeover")
        screen.shows("large.png: The request is larger")
        assert client.history("image", "model")[-2:] == [
            ("first.png", "other"),
            ("second.png", "flange"),
        ]
        green()
        monkeypatch.setattr(status, "FRESH_SECONDS", 0)
        screen.shows("No part has come for a while", "#verdict")
        assert not screen.too_small()


def test_a_lesson_is_of_the_chosen_part_and_leaves_a_history_to_trust(browser, kit, tmp_path):
    stamp = marked(kit.bad(), 84, 84, 12, (30, 30, 200))
    with quick_station(kit, tmp_path, kit.model) as client:
        fine, chosen, _ = (client.inspect(each).json() for each in (kit.good(), stamp, stamp))
        with screen_of(browser, client, "review") as screen:
            failures = []
            screen.page.route("**/overlay*", lambda route: failures.append(route.abort()), times=1)
            screen.shows("Choose a part")
            screen.page.keyboard.press("g")
            screen.at("#queue a").last.click()
            expect(screen.at(".viewer")).to_have_attribute("data-state", "shown")
            assert failures
            assert len(chosen["regions"]) > 1
            expect(screen.at(".region img")).to_have_count(len(chosen["regions"]))
            assert not screen.at(".viewer .region").count()
            whys = {client.get(chosen["why"], params={"region": n}).content for n in (0, 1)}
            assert len(whys) == 2
            assert not screen.too_small()

            touch = screen.page.context.new_cdp_session(screen.page)
            for kind, xs in (("Start", (470, 510)), ("Move", (410, 570)), ("End", ())):
                fingers = [{"x": x, "y": 400, "id": id} for id, x in enumerate(xs)]
                touch.send(
                    "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers}
                )
            expect(screen.at(".viewer")).to_have_attribute("data-zoom", "4.00")

            client.inspect(marked(kit.good(), 70, 30, 16, (20, 160, 20)), "newer.png")
            screen.shows("Show 1 new")
            screen.press("Teach good…")
            screen.shows("would now pass", "dialog")
            assert len(client.get("/api/versions").json()) == 1
            screen.type("Why", "a new stamp")
            slow = []
            screen.page.route(
                f"**/api/inspections/{chosen['id']}", lambda x: slow.append(x), times=1
            )
            screen.press("Apply the lesson")
            screen.shows("Learned")
            assert client.history("feedback") == [(None,), ("good",), (None,), (None,)]

            # The review hears of the lesson after it was left, and must not open its next part.
            wait_for(lambda: screen.page.title() and slow)
            screen.go(f"history/{fine['id']}")
            screen.shows("#1", ".title")
            slow[0].continue_()
            screen.press("Teach defect…")
            screen.shows("part.png", "#notices [data-tone=bad]")
            assert "--" not in screen.at("#notices").inner_text()
            screen.type("Kind of defect", "crack")
            screen.press("Outline the defect")
            screen.drag((20, 20), (40, 20), (40, 40), (20, 40))
            screen.page.wait_for_timeout(450)  # The page ignores a key just after a part opens.
            screen.page.keyboard.press("d")
            screen.shows("Escape", ".title")
            assert "Pass" not in screen.at(".title").inner_text()
            (escape,) = client.listed(kind="crack")
            assert np.allclose(np.mean(escape["outline"][0][1:], axis=0), 30, atol=1)

            screen.go("model/flange")
            screen.press("Undo…")
            screen.shows(f"takes back: part.png (inspection {chosen['id']}) is good", "dialog")
            expect(screen.page.get_by_label("Why")).to_have_value("")
            screen.press("Undo it")
            screen.shows(re.compile("is good.*a new stamp.*Undone.*Loaded.*Live"), "#versions")
            assert (client.log()[-1]["action"], client.log()[-1]["why"]) == ("undo", None)
            screen.type("Value", f"{0.9 * kit.detector.threshold:.3f}")
            screen.press("Apply…", "Change it")
            screen.shows(re.compile("Threshold .* to .*Live.*Undone"), "#versions")
            assert not screen.too_small()


def test_an_operator_reaches_and_clears_every_reject_and_finds_any_part(browser, kit, tmp_path):
    tokens = {
        "SUPERAD_TOKEN": "the-operators-token",
        "SUPERAD_ENGINEER_TOKEN": "the-engineers-token",
    }
    with quick_station(kit, tmp_path, kit.model, **tokens) as client:
        client.post("/api/session", json={"token": tokens["SUPERAD_TOKEN"]})
        first = client.inspect(kit.bad(), part_id=MARKUP).json()
        for number in range(52):
            client.inspect(b"", part_id=f"PLANT-4/LINE-2/2027-01-31/BATCH-0815/{number:03}")
        with screen_of(browser, client, "review") as screen:
            screen.type("Token", tokens["SUPERAD_TOKEN"])
            screen.press("Sign in")
            screen.press("Show older parts")
            expect(screen.at("#queue a")).to_have_count(53)
            screen.shows(re.compile(r"\d\d:\d\d:\d\d"), "#queue li:last-child")
            (ending := screen.at("#queue .name > :last-child").first).scroll_into_view_if_needed()
            expect(ending).to_be_in_viewport(ratio=0.95)
            assert ending.inner_text().endswith("/051")
            screen.page.keyboard.press("ArrowDown")
            screen.shows("/051", ".title")
            wait_for(lambda: screen.page.keyboard.press("x") or client.listed(decision="dismissed"))
            screen.shows("52 to review")
            screen.press("Dismiss all", "Dismiss them")
            screen.shows("Nothing to review")
            assert len(client.get("/api/versions").json()) == 1

            screen.page.keyboard.press("3")
            screen.type("Search", "onerror")
            screen.shows(re.compile("^1 part.*onerror.*Dismissed"), "main .card")
            assert not screen.too_small()
            screen.press("CSV")
            screen.page.get_by_label("Decimal commas").check()
            with screen.page.expect_download() as download:
                screen.press("Download CSV")
            lines = download.value.path().read_text("utf-8-sig").splitlines()
            (row,) = csv.DictReader(lines, delimiter=";")
            local = datetime.fromisoformat(first["time"]).astimezone(ZoneInfo("Asia/Kolkata"))
            assert (row["time"], row["utc_offset"]) == (f"{local:%Y-%m-%d %H:%M:%S}", "5,5")
            assert row["score"] == str(first["score"]).replace(".", ",")
            screen.press("Defects")
            screen.at(".map .dot").first.click()
            screen.press("Teach good…")
            screen.shows("needs the engineer's token", "dialog")
            screen.press("Cancel")
            screen.page.keyboard.press("Escape")
            screen.press("Yield")
            screen.shows("0%Yield53Parts1Failed52Errors")
            screen.drop(stray=b"")
            screen.shows("Nothing was taken")
            screen.at("#account").click()
            screen.press("Sign out")
            screen.shows("Sign in to this station")
