"""End-to-end tests of the notebooks in JupyterLab, in Chromium."""

import csv
import io
from zipfile import ZipFile

import browsing
import numpy as np
import pytest
from browsing import expect
from PIL import Image

from tmgbook import datasets, media

# These cells block until a sentinel file exists, so that the test controls their duration.
EXPLORER_CELL = """
import time
from pathlib import Path
from tmgbook import progress, show
from tmgbook.show.explorer import slider, steps

def render(n, size):
    while n == 9 and not Path("finish the fit").exists():
        yield None
    yield show.text(f"{n} of size {size}", 200)

show.Explorer(render, n=slider("n", 0, 0, 9), size=steps("size", 16, [4, 16, 64]))
"""
BLOCKING_CELL = """
progress.DISPLAY_DELAY = 0
with progress.create_progress_bar("Counting", 10) as bar:
    while not Path("finish the cell").exists():
        time.sleep(0.2)
        bar.update()
"""


def fetch_image_data(image_element):
    return image_element.evaluate("async image => (await fetch(image.src)).text()")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        browsing.launch_chromium() as browser,
        browsing.start_lab(browser, tmp_path_factory.mktemp("reader")) as lab,
    ):
        yield lab


@pytest.fixture
def lab(server):
    yield server
    server.close_sessions()


def test_slider_updates_image_and_saved_notebook_shows_static_images(lab):
    page = lab.page = lab.context.new_page()
    page.goto(lab.url)  # chapter 0 opens by default
    static_images = page.locator(".jp-RenderedImage img")
    page.get_by_text("| Idle").wait_for()
    static_images.first.wait_for()

    lab.run_all()
    image_element = page.locator("img.widget-image").first
    image_element.wait_for()
    expect(page.locator(".tmgbook-waiting")).to_have_count(0)
    page.locator(".noUi-handle").first.click()
    before, box = image_element.screenshot(), image_element.bounding_box()
    source = image_element.get_attribute("src")
    page.keyboard.press("End")
    expect(image_element).not_to_have_attribute("src", source)
    assert image_element.screenshot() != before and image_element.bounding_box() == box

    lab.save()
    lab.close_sessions()
    page = lab.open("00_start_here.ipynb")
    saved = (lab.directory / "00_start_here.ipynb").read_text(encoding="utf-8")
    assert "<explorer>" in saved and "widget-view" not in saved
    page.locator(".jp-RenderedImage img").first.wait_for()
    assert "model not found" not in page.content() and "Loading widget" not in page.content()


def test_explorer_reflects_kernel_busy_state(lab):
    browsing.write_notebook(lab.directory / "toy.ipynb", EXPLORER_CELL, BLOCKING_CELL)
    page = lab.open("toy.ipynb")
    lab.run_all()
    page.get_by_text("Counting: ").wait_for()
    image_element, track = page.locator("img.widget-image"), page.locator(".noUi-target").first
    expect(track).to_have_attribute("disabled", "true")

    (lab.directory / "finish the cell").touch()
    expect(track).not_to_have_attribute("disabled", "true")
    expect(page.get_by_text("Counting: ")).to_have_count(0)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)

    # During a slow refit, the previous image is dimmed and the controls stay responsive.
    before = fetch_image_data(image_element)
    track.locator(".noUi-handle").press("End")
    expect(image_element).to_have_css("opacity", "0.4")
    assert fetch_image_data(image_element) == before
    page.locator(".noUi-handle").last.press("End")
    expect(page.locator(".widget-hbox > .widget-label")).to_have_text("64")
    (lab.directory / "finish the fit").touch()
    expect(image_element).to_have_css("opacity", "1")
    assert fetch_image_data(image_element) != before

    # Only a numeric readout is editable, and invalid input keeps its previous value.
    readout = page.locator(".widget-readout:visible")
    for entered, expected_text in ("3", "3"), ("", "3"), ("three", "3"):
        readout.fill(entered)
        readout.press("Enter")
        expect(readout).to_have_text(expected_text)


def test_solution_is_collapsed_until_clicked(lab):
    browsing.write_notebook(lab.directory / "exercise.ipynb", browsing.EXERCISE, "print('ran')")
    page = lab.open("exercise.ipynb")
    lab.run_all()
    expect(page.locator(".jp-OutputArea-output")).to_have_text("ran")
    browsing.assert_solution_is_collapsible(
        page.locator(".jp-RenderedMarkdown"), math_selector="mjx-container"
    )


def upload_files(page, *files):
    with page.expect_file_chooser() as file_chooser:
        page.get_by_role("button", name="Upload (").click()
    file_chooser.value.set_files(files)


def download_archive(page, link):
    with page.expect_download() as download_info:
        link.click()
    archive = ZipFile(download_info.value.path())
    return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def play_and_get_size(video):
    video.evaluate("video => video.play()")
    browsing.wait_until(lambda: video.evaluate("video => video.currentTime") > 0)
    return video.evaluate("video => (video.pause(), [video.videoHeight, video.videoWidth])")


def test_upload_crop_fit_and_download(lab, tmp_path):
    clip, pdf_path = tmp_path / "my <b> clip.mp4", tmp_path / "paper.pdf"
    media.save_video(clip, datasets.make_crossing(count=20, scale=0.5, colour=True).frames)
    pdf_path.write_bytes(
        b"%PDF-1.4\n" + bytes(12 * 2**20)
    )  # exceeds the default message size limit
    images = [tmp_path / f"face{index}.png" for index in range(12)]
    for file, image in zip(images, datasets.make_shapes(count=12).images, strict=True):
        media.save_picture(file, image)

    page = lab.open("09_your_own_data.ipynb", height=9000)
    links, videos = page.get_by_role("link", name="Download this fit"), page.locator("video")

    def run_all(expected):
        lab.run_all()
        page.get_by_text(expected).last.wait_for()
        expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)
        expect(page.locator(".tmgbook-waiting")).to_have_count(0)

    run_all("Using the stand-in")
    page.get_by_role("button", name="Save this fit").first.click()
    assert "masks/00045.png" in download_archive(page, links)

    upload_files(page, pdf_path)
    expect(page.locator(".widget-html [role=alert]")).to_contain_text("my_data/paper.pdf")
    upload_files(page, clip)
    page.get_by_text("Using my _b_ clip.mp4: 20 frames of 60 × 124").wait_for()
    for name, entered in {"start": 2, "stop": 99, "left": 24}.items():
        readout = page.locator(f".widget-slider:has(label:text-is('{name}')) .widget-readout")
        readout.fill(str(entered))
        readout.press("Enter")
    run_all("Saved in my_results/my _b_ clip-clusters")
    files = download_archive(page, links.first)
    masks = np.array([Image.open(io.BytesIO(files[n])) for n in files if n.startswith("masks/")])
    assert masks.shape == (18, 60, 100) and "masks/00002.png" in files
    page.get_by_text(f"(18, 60, 100, 3); layers found: {masks.max()}").wait_for()
    assert [play_and_get_size(video) for video in videos.all()] == [[60, 100]] * 2

    lab.save()
    lab.close_sessions()
    page = lab.open("09_your_own_data.ipynb", height=9000)
    links = page.get_by_role("link", name="Download this fit")
    assert download_archive(page, links.first) == files and play_and_get_size(
        page.locator("video").first
    ) == [60, 100]
    assert "model not found" not in page.content()

    run_all("Using the stand-in")
    upload_files(page, *images)
    page.get_by_text("Using images: 12 frames of 9 × 9").wait_for()
    run_all("Saved in my_results/images-clusters")
    rows = csv.DictReader(download_archive(page, links.last)["clusters.csv"].decode().splitlines())
    assert [row["name"] for row in rows] == [file.name for file in images]
    assert (lab.directory / "my_results/my _b_ clip-layers/poses.csv").exists()
