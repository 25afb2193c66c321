"""One study of rendered clips, one server and one browser, for one review from start to end."""

import json
import os
import shutil
import struct
import subprocess
import sys
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch.inputs import find_inputs
from mien.batch.runner import Batch
from mien.io.edits import read_edits
from mien.io.labels import read_labels
from mien.media.video import write_video
from mien.review.session import Session
from mien.simulate.portraits import Motion, Portrait, render_frames
from mien.study import run_study

DOG, SIDE = mien.load_scheme("dog"), 256
TIMES = np.arange(30) / 25
UNEVEN = np.cumsum(np.resize([0.04, 0.04, 0.055, 0.09], 60)) - 0.04
PHONE = Motion(pan=0.5, seed=3)
COPIES = ("stretch", "region", "clip", "points", "split", "join", "events")
PLAYER = "(await import('./clip.js')).player"
PATIENCE = 600_000  # milliseconds; every wait is for a condition, and this only ends a hang
LIMIT = f"new Promise((_, fail) => setTimeout(fail, {PATIENCE}, Error('never came true')))"
LAID_OUT = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def render(folder):
    beagle, size = Portrait.averaged(), (SIDE, SIDE)
    lively = list(render_frames(beagle, Motion(left_ear=0.1), TIMES, size))
    write_video(folder / "stretch.mp4", zip(TIMES, lively, strict=True), fps=25, quality=18)
    for name in COPIES[1:]:
        shutil.copy(folder / "stretch.mp4", folder / f"{name}.mp4")
    calm = render_frames(Portrait.averaged("corgi"), Motion(0.04, seed=1), TIMES, size)
    pair = map(np.hstack, zip(calm, lively, strict=True))
    write_video(folder / "pair.mp4", zip(TIMES, pair, strict=True), fps=25, quality=18)

    # As a phone stores it: on its side, at an uneven rate. Two greys tell the frame's number.
    frames = list(render_frames(beagle, PHONE, UNEVEN, (SIDE, SIDE + 64)))
    for number, frame in enumerate(frames):
        frame[:32, :32], frame[:32, 32:64] = (20 + 30 * digit for digit in divmod(number, 8))
    stored = (np.ascontiguousarray(np.rot90(frame)) for frame in frames)
    write_video(folder / "phone.mp4", zip(UNEVEN, stored, strict=True), fps=25, quality=12)
    data = bytearray((folder / "phone.mp4").read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    (folder / "phone.mp4").write_bytes(data)


def number_in(greys):
    eights, ones = (round((int(grey) - 20) / 30) for grey in greys)
    return 8 * eights + ones


class Review:
    def __init__(self, folder, browser, stack):
        self.folder, self.out, self.stack, self.faults = folder, folder / "out", stack, []
        self.context = browser.new_context(viewport={"width": 1100, "height": 700})
        self.context.set_default_timeout(PATIENCE)
        self.context.on("weberror", lambda error: self.faults.append(str(error.error)))
        self.context.on("dialog", lambda dialog: dialog.accept())
        self.page = self.context.new_page()
        self.start()

    def start(self):
        command = [sys.executable, "-m", "mien", "review", str(self.out), "--no-browser"]
        self.server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.stack.callback(self.server.kill)
        self.address = self.server.stdout.readline().decode().strip()

    def open(self, name, page=None):
        page, clips = page or self.page, Session(self.out).study.clips.values()
        code = next(clip.code for clip in clips if clip.file == f"{name}.mp4")
        page.goto(f"{self.address}#clip/{code}")
        self.until(f"{PLAYER}.shown?.clip.code == '{code}'", page)

    def until(self, condition, page=None):
        wait = f"async () => {{ while (!({condition})) await new Promise(r => setTimeout(r, 15)) }}"
        (page or self.page).evaluate(f"() => Promise.race([({wait})(), {LIMIT}])")

    def go(self, frame):
        self.page.evaluate(f"async () => void {PLAYER}.jump({frame})")

    def saved(self, count):
        self.until(f"{PLAYER}.shown?.clip.edits.length == {count} && !{PLAYER}.loading")

    def keys(self, *keys):
        """A number goes to that frame."""
        for key in keys:
            self.go(key) if isinstance(key, int) else self.page.keyboard.press(key)
            self.until(f"{PLAYER}.playing || !{PLAYER}.loading")

    def on_screen(self, place):
        self.page.evaluate(LAID_OUT)  # a stage that changed its size is drawn anew only then
        x, y = self.page.evaluate(f"async (at) => {PLAYER}.toStage(at)", list(map(float, place)))
        box = self.page.locator("#player-face").bounding_box()
        return box["x"] + x, box["y"] + y

    def point(self, name):
        index = DOG.points.index(name)
        return np.array(self.page.evaluate(f"async () => {PLAYER}.shown.faces[0].points[{index}]"))

    def drag(self, start, end):
        self.page.mouse.move(*self.on_screen(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(end))
        self.page.mouse.up()

    def leave_out(self, what, reason):
        self.page.select_option("#leave-what", label=what)
        self.page.fill("#leave-reason", reason)
        self.keys("Enter")
        self.saved(1)

    def update(self):
        with self.page.expect_response("**/api/update"):
            self.page.click("#update")
        self.page.wait_for_selector("#outcome")
        assert self.page.inner_text("#outcome").startswith("Updated")
        return self.clips()

    def clips(self):
        table = pd.read_csv(self.out / "clips.csv", dtype={"individual": str})
        return table.set_index(table["file"].str.removesuffix(".mp4"))

    def status(self, url, body=None, **headers):
        try:
            with build_opener(ProxyHandler({})).open(Request(url, body, headers)) as response:
                return response.status
        except HTTPError as error:
            with error:
                return error.code


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    (folder := tmp_path_factory.mktemp("review") / "study").mkdir()
    render(folder)
    rows = [f"{name};Dog {name};secret group" for name in (*COPIES, "pair", "phone")]
    (folder / "design.csv").write_text("\n".join(["Pilot", "Video;Dog;Group", *rows]))
    design, serial = folder / "design.csv", Batch(jobs=1)
    run_study(folder, folder / "out", design=design, batch=serial, previews=False)
    with sync_playwright() as playwright, ExitStack() as stack:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        stack.callback(browser.close)
        review = Review(folder, browser, stack)
        yield review
        assert review.faults == []


def only_the_printed_address_is_answered_and_only_with_the_apps_own_files(review):
    address, root = review.address, review.address.rsplit("/", 2)[0]
    assert root.startswith("http://127.0.0.1:")
    assert review.status(f"{address}api/clips") == 200
    assert {review.status(f"{root}/{path}") for path in ("", "api/clips", "x/api/clips")} == {403}
    assert review.status(f"{address}api/clips", Host="another.invalid") == 403
    assert review.status(f"{address}api/reveal", b"{}", Origin="http://another.invalid") == 403
    for path in ("clips.csv", "..%2Fserver.py", "../design.csv", "api/design", "api/clips/a.mp4"):
        assert 400 <= review.status(address + path) < 500, path
    assert review.status(f"{address}api/update", b"[not json") == 400


def the_list_is_blind_and_starts_with_what_needs_a_decision(review):
    with review.page.expect_response("**/api/clips") as answer:
        review.page.goto(review.address)
    assert not [word for word in ("secret", "Dog ", ".mp4") if word in answer.value.text()]
    assert "needs a decision" in review.page.inner_text("#clips tbody tr >> nth=0")
    review.page.click("#clips th >> text=seconds")
    assert review.page.inner_text("#clips tbody tr:last-child .number >> nth=0") == "3.3"


def points_and_picture_agree_on_turned_video_of_uneven_rate(review):
    review.open("phone")
    tracks, beagle = mien.read(review.out / "tracks/phone.mp4.nc"), Portrait.averaged()
    corner = f"""async () => {{
        const player = {PLAYER};
        const pen = player.face.getContext('2d');
        return [16, 48].map((x) => pen.getImageData(...player.toStage([x, 16]), 1, 1).data[1]);
    }}"""
    for move, frame in ((41, 41), ("ArrowLeft", 40), (7, 7), ("End", 59), (22, 22)):
        review.keys(move)
        assert number_in(review.page.evaluate(corner)) == frame
        assert float(review.page.inner_text("#player-time")[:-2]) == pytest.approx(
            UNEVEN[frame], abs=0.006
        )
        drawn = review.point("nose_middle")
        stored = tracks["position"].sel(keypoint="nose_middle")[frame, :, 0].values
        camera = PHONE.camera_at(UNEVEN[frame], beagle, (SIDE, SIDE + 64))
        assert drawn == pytest.approx(stored, abs=0.01)
        true = camera @ [*beagle.points[DOG.points.index("nose_middle")], 1]
        assert drawn == pytest.approx(true, abs=5)
    review.keys(" ")
    review.until(f"{PLAYER}.shown.frame > 26")
    review.keys("ArrowLeft")
    shown = int(review.page.get_attribute("#player-face", "data-frame"))
    assert number_in(review.page.evaluate(corner)) == shown


def each_correction_reaches_the_table(review):
    before, page = review.clips(), review.page
    raw = {path: path.read_bytes() for path in (review.out / "tracks").glob("*.nc")}
    review.open("pair")
    page.mouse.click(*review.on_screen([1.5 * SIDE, SIDE / 2]))
    review.saved(1)
    review.keys(0)
    assert "beside a gap (a track begins" in page.inner_text("#player-reason")
    review.keys("Escape")
    page.wait_for_selector("#clips tr:has-text('subject picked')")
    review.open("stretch")
    review.keys(20, "i", 29, "o")
    review.leave_out("the stretch", "a hand")
    assert "left out" in page.inner_text("#player-reason")
    review.open("region")
    review.leave_out("left_ear", "bandaged")
    assert page.input_value("#leave-what") == "leave out stretch"
    review.open("clip")
    review.leave_out("the clip", "<b>wrong</b> dog")
    assert "<b>wrong</b>" in page.inner_text("#edits")

    review.open("points")
    review.keys("c", 5)
    review.drag(tip := review.point("right_ear_tip"), tip + 20)
    review.saved(1)
    assert review.point("right_ear_tip") == pytest.approx(tip + 20, abs=1)
    review.keys(20)
    page.mouse.move(*review.on_screen(review.point("left_ear_tip")))
    review.keys("h")
    review.saved(2)

    for name in ("split", "join"):
        review.open(name)
        review.keys(16, "b")
        review.saved(1)
        review.keys("f", "Enter")
        review.saved(2)
    review.keys("f", "j")
    review.saved(3)

    review.open("events")
    page.select_option("#behaviour", "blink")
    for count, (first, last) in enumerate(((2, 3), (10, 12), (20, 21)), 1):
        review.keys(first, "i", last, "o", "d", "Escape")
        review.saved(count)
    for count, keys in enumerate(([1, "e", "r"], [1, "e", "a"], ["e", 24, "o", "m"]), 4):
        review.keys(*keys)
        review.saved(count)
    assert "0.80\u20130.88 s to 0.80\u20131.00 s" in page.inner_text("#edits")
    review.keys("Escape", 9, "i", 14, "o")
    page.fill("#leave-reason", "the accepted blink is in here")
    review.keys("Enter")
    review.saved(7)
    blinks = f"async () => {PLAYER}.clip.events.filter((e) => e.name == 'blink').length"
    assert page.evaluate(blinks) == 1
    review.keys("u")
    review.saved(6)

    after = review.update()
    assert after.loc["pair", "E_left_ear"] == before.loc["pair", "E_left_ear"].max()
    assert after.loc["stretch", "duration"] == pytest.approx(0.76)
    assert np.isnan(after.loc["region", "E_left_ear"])
    assert before.loc["region", "E_left_ear"] > 0.3
    assert after.loc["clip", "excluded"] == "left out in review: <b>wrong</b> dog"
    assert after.loc["points", "D_right_ear"] > before.loc["points", "D_right_ear"] + 0.3
    assert after.loc["points", "D_left_ear"] != before.loc["points", "D_left_ear"]
    assert after.loc[["split", "join"], "frames"].tolist() == [16, 30]
    assert after.loc["join", "steps"] == before.loc["join", "steps"] - 1
    assert after.loc["events", "blink_count"] == 2
    assert after.loc["events", "blink_duration"] == pytest.approx(0.12 + 0.2)
    assert after.loc["phone"].equals(before.loc["phone"])
    assert raw == {path: path.read_bytes() for path in raw}
    assert "All were made with groups" in (review.out / "report.html").read_text("utf-8")


def labels_are_what_training_reads(review):
    review.open("phone")
    with review.page.expect_response("**/propose") as answer:
        review.keys("l")
    review.until(f"{PLAYER}.shown.frame == {(frame := answer.value.json()['next'])}")
    review.drag(tip := review.point("left_ear_tip"), tip + 10)
    assert review.page.locator("#guide polyline[style*='stroke-width: 16']").count() == 1
    with review.page.expect_response("**/label") as answer:
        review.keys("Enter")
    assert abs(answer.value.json()["next"] - frame) > 2
    (label,) = read_labels(review.out / "labelled", DOG)
    assert label.faces[0, DOG.points.index("left_ear_tip")] == pytest.approx(tip + 10, abs=1)
    assert number_in(label.read()[16, [16, 48], 1]) == frame
    assert len(find_inputs(review.folder, out=review.out)) == len(COPIES) + 2


def asking_whose_clip_it_is_ends_its_blindness_alone(review):
    review.open("pair")
    review.page.click("#name")
    review.page.wait_for_selector("#facts:text-is('Dog pair')")
    review.keys(10, "b")
    review.saved(2)
    assert read_edits(review.out / "edits.csv")[-1].blind == "no"
    review.keys("u")
    review.saved(1)
    review.open("clip")
    assert review.page.inner_text("#facts") == ""


def a_second_tab_a_reload_a_killed_server_and_a_moved_folder(review):
    count, page = len(read_edits(review.out / "edits.csv")), review.page
    review.open("region")
    other = review.context.new_page()
    review.open("region", other)
    old = other.evaluate(f"async () => {PLAYER}.clip.version")
    other.keyboard.press("Control+z")
    review.saved(0)
    late = {"version": old, "action": "leave out clip", "reason": "from a tab that is behind"}
    clip = page.url.replace("#clip", "api/clips")
    assert review.status(f"{clip}/edit", json.dumps(late).encode()) == 409
    other.close()
    review.open("join")
    page.reload()
    review.saved(3)

    review.server.kill()
    review.server.wait()
    review.keys("u")
    page.wait_for_selector("#stopped")
    assert len(read_edits(review.out / "edits.csv")) == count - 1
    review.folder = review.folder.rename(review.folder.with_name("moved"))
    review.out = review.folder / "out"
    review.start()
    review.open("join")
    review.saved(3)
    assert page.evaluate(f"async () => {PLAYER}.shown.picture.width") == SIDE


def the_design_shows_its_errors_in_place_and_updates_the_results(review):
    page = review.page
    page.goto(f"{review.address}#design")
    page.click("#design-reveal")
    page.wait_for_selector("#design td")
    page.fill("#column-name", "End")
    page.click("#add-column")
    cell = page.locator("#design tbody tr >> nth=1").locator("[contenteditable] >> nth=3")
    cell.fill("soon")
    review.keys("Enter")
    assert page.inner_text("#design .wrong") == "soon"
    assert 'end is "soon"' in page.inner_text("#design tr:has(.wrong) .error")
    cell.fill("0,8")
    review.keys("Enter")
    page.wait_for_selector("#design .wrong", state="detached")
    title, header, _, row, *_ = (review.folder / "design.csv").read_text().splitlines()
    assert (title, header, row) == (
        "Pilot",
        "Video;Dog;Group;End",
        "region;Dog region;secret group;0,8",
    )
    assert "End" not in (review.folder / "design.csv.before-review").read_text()
    page.wait_for_selector("#stale:has-text('not in the results')")
    region = review.update().loc["region"]
    assert region["end"] == 0.8
    assert region["E_left_ear"] > 0.3  # since that edit was undone


def the_report_prints_whole_and_without_broken_words(review):
    page = review.page
    page.goto((review.out / "report.html").as_uri())
    spare = "[...document.querySelectorAll('.scroll')].map((s) => s.clientWidth - s.scrollWidth)"
    broken = """[...document.querySelectorAll('th, td')].flatMap((cell) => {
        const texts = document.createNodeIterator(cell, NodeFilter.SHOW_TEXT), found = [];
        for (let text; (text = texts.nextNode()); )
            for (const word of text.data.matchAll(/[a-z]+/gi)) {
                const range = new Range();
                range.setStart(text, word.index), range.setEnd(text, word.index + word[0].length);
                if (range.getClientRects().length > 1) found.push(word[0]);
            }
        return found;
    })"""
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within its margins
    assert (min(page.evaluate(spare)), page.evaluate(broken)) == (0, [])


def test_a_whole_review(review):
    """One test, since each step builds on the last, and parallel runs would part them."""
    only_the_printed_address_is_answered_and_only_with_the_apps_own_files(review)
    the_list_is_blind_and_starts_with_what_needs_a_decision(review)
    points_and_picture_agree_on_turned_video_of_uneven_rate(review)
    each_correction_reaches_the_table(review)
    labels_are_what_training_reads(review)
    asking_whose_clip_it_is_ends_its_blindness_alone(review)
    a_second_tab_a_reload_a_killed_server_and_a_moved_folder(review)
    the_design_shows_its_errors_in_place_and_updates_the_results(review)
    the_report_prints_whole_and_without_broken_words(review)
