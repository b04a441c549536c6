"""Data sets of colour images without depth."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import orec_sim
from orec_sim import OrecError, read_view

COLORS = {"lime": (40, 200, 40), "plum": (120, 30, 140), "tomato": (220, 40, 30)}


def make_image(category, seed):
    noise = np.random.default_rng(seed).normal(0, 15, (30, 40, 3))
    return Image.fromarray((noise + COLORS[category]).clip(0, 255).astype(np.uint8))


@pytest.fixture
def images():
    for category in COLORS:
        Path("images", category).mkdir(parents=True)
        Image.new("L", (40, 30)).save(f"images/{category}/0_mask.png")
        for index in range(12):
            make_image(category, index).save(
                f"images/{category}/{index}.{'JPG' if index else 'png'}"
            )
    return Path("images")


def test_studies_learn_from_colors_and_leave_other_blocks_out(images, blank_plots):
    results = orec_sim.run(data=images, orderings=1, workers=0)
    assert results.summary[["nlc", "gca"]].to_numpy().tolist() == [[3, 1]]
    memory = orec_sim.learn("memory", data=images, workers=0)
    assert memory.stored_views() == dict.fromkeys(COLORS, 12)
    assert memory.agent.trust() == {"color": 1}
    assert memory.ask(np.asarray(make_image("plum", 99))).category == "plum"
    with pytest.raises(OrecError, match="has no good"):
        orec_sim.run(data=images, features="good", orderings=1, workers=0)


def test_recognize_names_and_draws_each_image(cli, images):
    assert cli("learn", "--data", images, "--memory", "memory").returncode == 0
    result = cli("recognize", images / "lime", "--memory", "memory", "--draw", "drawn")
    records = list(map(json.loads, result.stdout.splitlines()))
    assert [record["category"] for record in records] == ["lime"] * 12
    assert records[0].keys() == {"file", "category", "confidence", "known"}
    assert len(list(Path("drawn").iterdir())) == 12


def test_test_images_that_are_also_taught_are_left_out(images, no_report):
    Path("test/lime").mkdir(parents=True)
    Image.open(images / "lime/0.png").save("test/lime/copy.bmp")
    make_image("lime", 99).save("test/lime/new.png")
    results = orec_sim.run(data=images, test_data="test", orderings=1, workers=0)
    assert any("1 for testing" in note for note in results.notes)


def test_orientation_transparency_and_size_are_normalized():
    image = make_image("lime", 0)
    exif = Image.Exif()
    exif[0x0112] = 6  # rotate clockwise to display
    image.save("rotated.png", exif=exif)
    np.testing.assert_array_equal(read_view("rotated.png").image, np.rot90(image, -1))
    image.putalpha(0)
    image.resize((4000, 3000)).save("large.png")
    pixels = read_view("large.png").image
    assert pixels.shape == (336, 448, 3)
    assert (pixels == 127).all()


def test_image_named_as_depth_is_not_read_as_color():
    make_image("lime", 0).save("01_depth.png")
    with pytest.raises(OrecError, match="not a depth image"):
        read_view("01_depth.png")


def test_memory_of_shapes_does_not_name_an_image_by_its_colors(images, data):
    memory = orec_sim.learn("memory", data=data, workers=0)
    with pytest.raises(OrecError, match=r"1\.JPG: it is a colour image without depth"):
        memory.recognize(images / "lime/1.JPG")


def test_rendered_views_are_taught_and_images_are_tested(images, no_report):
    (images / "lime").rename(images / "apple")
    (images / "plum").rename(images / "banana")
    results = orec_sim.crossval(views=2, test_data=images, features="color", workers=0)
    counts = results.predictions()["category"].value_counts().to_dict()
    assert counts == dict.fromkeys(("apple", "banana", "tomato"), 12)
