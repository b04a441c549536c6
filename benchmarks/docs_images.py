"""Generate the images in the docs with the product's own commands."""

import re
import shlex
import shutil
import subprocess

import numpy as np
from PIL import Image

import orec_sim
from benchmarks.common import DOCS_DIRECTORY, build_command, create_temp_directory


def render_overview_images():
    """Render the catalogue's contact sheet and the video of a lesson."""
    render_directory = create_temp_directory()
    study_directory = create_temp_directory()
    subprocess.run(build_command("render", "--views", 3, "--out", render_directory), check=True)
    Image.open(render_directory / "contact_sheet.png").save(
        DOCS_DIRECTORY / "catalogue.jpg", quality=80
    )

    lesson_flags = ("--scene", "clutter", "--robot", "panda", "--orderings", 1)
    subprocess.run(
        build_command("run", *lesson_flags, "--out", study_directory),
        check=True,
        capture_output=True,
    )
    video_file = DOCS_DIRECTORY / "lesson.gif"
    video_file.unlink(missing_ok=True)
    subprocess.run(
        build_command("replay", study_directory, "--out", video_file, "--seconds", 16), check=True
    )
    return [("Drawn",), ("catalogue.jpg",), ("lesson.gif",)]


def render_tutorial_images():
    """Run the tutorial's commands on a simulated frame, and save the images that they produce."""
    from playwright.sync_api import sync_playwright

    tutorial_text = (DOCS_DIRECTORY / "tutorial.md").read_text("utf-8")
    directory = create_temp_directory()
    (directory / "nearest.py").write_text(
        re.search(r"```py\n(.*?)```", tutorial_text, re.DOTALL)[1]
    )
    sim = orec_sim.Simulator(seed=1)
    for category, y in (("mug", -0.22), ("banana", 0), ("bowl", 0.22)):
        sim.place(category, at=(0, y))
    frame = sim.capture()
    rows, columns = np.indices(frame.depth.shape).reshape(2, -1)
    points = frame.camera.back_project(rows, columns, frame.depth.ravel())
    organised = np.dstack([points.reshape(*frame.depth.shape, 3), frame.color / 255])
    np.save(directory / "table.npy", organised)
    tutorial_text = tutorial_text.replace("table.pcd", "table.npy")
    for line in re.findall(r"^orec-sim (.*)", tutorial_text, re.MULTILINE):
        subprocess.run(build_command(*shlex.split(line)), cwd=directory, check=True)

    results = directory / "results"
    shutil.copy(
        results / "demo/plots/global_accuracy.png", DOCS_DIRECTORY / "tutorial-accuracy.png"
    )
    shutil.copy(results / "both/plots/categories.png", DOCS_DIRECTORY / "tutorial-categories.png")
    Image.open(next(directory.glob("boxes/*"))).save(
        DOCS_DIRECTORY / "tutorial-frame.jpg", quality=85
    )
    with sync_playwright() as playwright:
        offline_flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=offline_flags
        )
        page = browser.new_page(viewport={"width": 1100, "height": 760})
        page.goto((results / "demo/report.html").as_uri())
        page.screenshot(path=DOCS_DIRECTORY / "tutorial-report.png")
    return [("Drawn",), *((file.name,) for file in sorted(DOCS_DIRECTORY.glob("tutorial-*")))]


TABLES = {"draw": render_overview_images, "tutorial": render_tutorial_images}
