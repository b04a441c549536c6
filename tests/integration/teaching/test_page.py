"""The teaching page and its HTTP server, driven by a browser."""

import contextlib
import http.client
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers.studies import build_command
from playwright.sync_api import expect

import orec_sim
from orec_sim.utils.io.csv_files import read_table


@contextlib.contextmanager
def run_teaching_server(*settings, stop_signal=signal.SIGINT):
    """Run `orec-sim teach` and yield its URL. Without `settings`, resume the session in out/."""
    settings = ("--data", settings[0], "--features", "size", *settings[1:]) if settings else ()
    arguments = build_command("teach", *settings, "--out", "out", "--no-browser")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert "http://127.0.0.1:" in line, line + process.stderr.read()
            yield re.search(r"http\S+", line)[0]
        finally:
            if stop_signal:
                process.send_signal(stop_signal)
            try:
                stderr = process.communicate(timeout=60)[1]
            finally:
                process.kill()
        assert "Traceback" not in stderr


@pytest.fixture
def page(browser):
    """Return a browser page, and fail the test on any uncaught JavaScript error."""
    browser_page = browser.new_page(viewport={"width": 1100, "height": 700})
    errors = []
    browser_page.on("pageerror", lambda error: errors.append(error))
    yield browser_page
    browser_page.close()
    assert not errors


def expect_remaining(page, count):
    expect(page.locator("#left")).to_have_text(re.compile(f"^{count} clouds? left"))


def submit_label(page, label):
    name = page.inner_text("#name")
    page.fill("#label", label)
    page.press("#label", "Enter")
    expect(page.locator("#name")).not_to_have_text(name)


def request_answer(page):
    page.click("#ask")
    expect(page.locator("#answer")).to_contain_text("confidence")


def load_view_counts():
    return orec_sim.load_memory("out/memories/person.msgpack").stored_views()


def test_teach_ask_correct_skip_and_resume(page, clouds):
    with run_teaching_server(clouds, stop_signal=signal.SIGKILL) as address:
        page.goto(address)
        expect_remaining(page, 6)
        submit_label(page, "<b>pen</b>")
        expect(page.locator("#said")).to_have_text("Taught the new category “<b>pen</b>”.")
        request_answer(page)
        expect(page.locator("#nearest figcaption")).to_have_text(["<b>pen</b>"])
        expect(page.locator("#right")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#score")).to_have_text("1 of 1 right in all.")
        expect(page.locator("#label")).to_be_focused()
        request_answer(page)
        submit_label(page, "=stick")
        expect(page.locator("#score")).to_contain_text("Not scored: 1 answer about a category")
        page.click("#skip")
        expect_remaining(page, 2)
    page.click("#skip")
    expect(page.locator("#problem")).to_contain_text("To go on, run: orec-sim teach --out")
    with run_teaching_server(stop_signal=None) as address:
        page.goto(address)
        expect_remaining(page, 2)
        request_answer(page)
        was_pen = "pen" in page.inner_text("#answer")
        submit_label(page, "=STICK" if was_pen else "<b>pen</b>")
        expect(page.locator("#score")).to_contain_text("1 of 2 right in all. Not scored: 1")
        page.click("#revisit")
        expect_remaining(page, 2)
        page.click("#finish")
        expect(page.locator("#files")).to_contain_text(str(Path("out/report.html").resolve()))
    actions = read_table(Path("out/events/person.csv"))["action"].tolist()
    assert actions == ["teach", "ask", "teach", "ask", "correct"]
    assert load_view_counts() == {"<b>pen</b>": 2 - was_pen, "=stick": 1 + was_pen}
    page.goto(Path("out/report.html").resolve().as_uri())
    expect(page.locator(".finding")).to_contain_text(
        "2 categories, and the robot was right in 1 of its 2"
    )
    assert "orderings" not in page.inner_text("body")


def test_rename_delete_undo_and_failed_save_keep_memory_consistent(page, clouds):
    def edit_category(category, button, name=""):
        page.select_option("#subject", category)
        page.fill("#new-name", name)
        page.click(button)

    with run_teaching_server(clouds, stop_signal=signal.SIGHUP) as address:
        page.goto(address)
        expect_remaining(page, 6)
        for label in ("fork", "frok", "spon"):
            submit_label(page, label)
        page.dblclick("text=fork (1)", delay=150)
        page.wait_for_timeout(300)
        expect_remaining(page, 2)
        page.click("#editing summary")
        edit_category("frok", "#rename", "Fork")
        expect(page.locator("#said")).to_have_text("Merged “frok” into “fork”.")
        edit_category("spon", "#rename", "spoon")
        expect(page.locator("#categories button")).to_have_text(["fork (3)", "spoon (1)"])
        expect(page.locator("#subject")).to_have_value("spoon")
        assert load_view_counts() == {"fork": 3, "spoon": 1}
        edit_category("fork", "#delete")
        expect_remaining(page, 5)
        expect(page.locator("#subject")).to_have_value("")
        assert load_view_counts() == {"spoon": 1}
        page.click("#undo")
        expect_remaining(page, 2)
        assert load_view_counts() == {"fork": 3, "spoon": 1}

        request_answer(page)
        steps = Path("out/steps.csv").rename("steps")
        Path("out/steps.csv").mkdir()
        for _ in range(2):
            page.click("#right")
            expect(page.locator("#lesson")).to_have_attribute("aria-busy", "false")
            expect(page.locator("#problem")).to_contain_text("cannot be saved")
        Path("out/steps.csv").rmdir()
        steps.rename("out/steps.csv")
        page.click("#right")
        expect(page.locator("#score")).to_have_text("1 of 1 right in all.")
    assert Path("out/report.html").exists()


def test_controls_fit_viewport_and_canvas_responds_to_keys(page, clouds):
    def capture_canvas():
        return page.evaluate("cloud.toDataURL()")

    with run_teaching_server(clouds) as address:
        page.goto(address)
        expect_remaining(page, 6)
        submit_label(page, "a long name " * 8)
        request_answer(page)
        for name in ("cloud", "ask", "right", "tell", "categories"):
            expect(page.locator(f"#{name}")).to_be_in_viewport(ratio=1)
        canvas_images = [capture_canvas()]
        for key in ("ArrowLeft", "+", "0"):
            page.press("#cloud", key)
            canvas_images.append(capture_canvas())
        assert (len(set(canvas_images)), canvas_images[-1]) == (3, canvas_images[0])
        page.set_viewport_size({"width": 375, "height": 700})
        page.click("#editing summary")
        boxes = page.evaluate(
            "[...document.querySelectorAll('main *')].map(e => e.getBoundingClientRect())"
        )
        assert 0 <= min(box["left"] for box in boxes) <= max(box["right"] for box in boxes) <= 375
        port = urlsplit(address).port
    with run_teaching_server(clouds, "--port", port):
        page.click("#skip")
        expect(page.locator("#problem")).to_contain_text("Each start has a new one")


def test_clicked_frame_objects_are_labelled(page, external_data, tmp_path):
    frames = external_data / "washington/frames"
    directory = tmp_path / "frames"
    directory.mkdir()
    for name in ("01-color.png", "01-depth.png", "camera.yaml"):
        shutil.copy(frames / name, directory)
    labels = json.loads((frames / "labels.json").read_text())["01"]
    with run_teaching_server(directory, "--camera", directory / "camera.yaml") as address:
        page.goto(address)
        expect(page.locator("#boxes button")).to_have_count(len(labels))
        for number, annotation in enumerate(labels[:3], 1):
            box = page.locator("#scene").bounding_box()
            x, y = (box["width"] / 640 * value for value in annotation["pixel"])
            page.mouse.click(box["x"] + x, box["y"] + y)
            expect(page.locator("#label")).to_be_focused()
            submit_label(page, f"object {number}")
    memory = orec_sim.load_memory("out/memories/person.msgpack")
    results = memory.recognize(directory / "01-depth.png", camera=directory / "camera.yaml")
    for number, annotation in enumerate(labels[:3], 1):
        [box] = (
            result.pixel_box
            for result in results
            if result.category == f"object {number}" and result.confidence > 0.99
        )
        assert (box[:2] <= annotation["pixel"]).all()
        assert (box[2:] >= annotation["pixel"]).all()
    orec_sim.replay("out", "lesson.gif", seconds=3)


def test_server_rejects_requests_without_token_or_from_other_origins(browser, clouds, tmp_path):
    with run_teaching_server(clouds) as address:
        url = urlsplit(address)

        def post_label(path, **headers):
            connection = http.client.HTTPConnection(url.netloc)
            connection.request(
                "POST", path, json.dumps({"action": "label", "turn": 0, "label": "x"}), headers
            )
            return connection.getresponse().status

        assert post_label("/act") == post_label("/wrong/act") == 403
        assert post_label(f"{url.path}act", Origin="http://site.test") == 403
        assert post_label(f"{url.path}act", Host=f"site.test:{url.port}") == 403
        # A page of another origin is rejected even if it has the URL token.
        (tmp_path / "other.html").write_text("other")
        page = browser.new_page()
        page.goto((tmp_path / "other.html").as_uri())
        body = json.dumps({"action": "label", "turn": 0, "label": "x"})
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).then(() => "
            "1, () => 0)",
            [f"{address}act", body],
        )
        assert not (tmp_path / "out/events").exists()
        assert [post_label(f"{url.path}act") for _ in range(2)] == [200, 409]


def test_click_selects_object_at_pixel(page, external_data):
    Path("frames").mkdir()
    shutil.copy(external_data / "table-scenes/mosd_learn0.pcd", "frames")
    # Both lie inside the box of the carton at the back.
    front_carton = (0.42, 0.64)
    back_carton = (0.558, 0.6)

    def click_frame(x, y):
        box = page.locator("#scene").bounding_box()
        page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])

    with run_teaching_server("frames") as address:
        page.goto(address)
        expect_remaining(page, 1)
        for position, name in [(back_carton, "#2"), (front_carton, "#1"), (back_carton, "#2")]:
            click_frame(*position)
            expect(page.locator("#name")).to_have_text(f"mosd_learn0.pcd{name}")
            expect(page.locator("#lesson")).to_have_attribute("aria-busy", "false")
        click_frame(0.05, 0.05)
        expect(page.locator("#problem")).to_contain_text("No object was found there")
        page.set_viewport_size({"width": 360, "height": 560})
        submit_label(page, "a box with a long name " * 4)
        request_answer(page)
        for name in ("scene", "answer", "right"):
            expect(page.locator(f"#{name}")).to_be_in_viewport(ratio=1)


def test_repeated_enter_triggers_one_action(page, clouds):
    with run_teaching_server(clouds) as address:
        page.goto(address)
        expect_remaining(page, 6)
        submit_label(page, "pen")
        for remaining, selector in [(4, "#categories button"), (3, "#skip")]:
            page.keyboard.press("Shift")
            page.press(selector, "Enter")
            expect_remaining(page, remaining)
            page.keyboard.press("Enter")
            page.wait_for_timeout(700)
            expect_remaining(page, remaining)
        page.keyboard.press("Enter")
        expect_remaining(page, 2)
