import numpy as np
import pytest
from PIL import Image

from mmwsod import UserError
from mmwsod.formats.files import atomic_path
from mmwsod.formats.image_names import NameIndex
from mmwsod.formats.images import expand_images, image_shape, read_image, short_names
from tests.helpers import save_image


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_exif_rotation_applies_to_pixels_and_shape(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6
    turned = save_image(tmp_path / f"turned{suffix}", exif=exif)
    assert image_shape(turned) == (60, 40)
    np.testing.assert_array_equal(
        read_image(turned), np.rot90(read_image(save_image(tmp_path / f"a{suffix}")), -1)
    )


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16)).save(tmp_path / "deep.png")
    assert read_image(tmp_path / "deep.png").tolist() == [[[0] * 3, [128] * 3, [255] * 3]]


def test_a_damaged_image_is_named(tmp_path):
    (tmp_path / "bad.jpg").write_text("no image")
    with pytest.raises(UserError, match=r"bad\.jpg"):
        read_image(tmp_path / "bad.jpg")


def test_listing_skips_litter_and_names_stay_apart(tmp_path):
    for name in ("a/x.JPG", "b/x.JPG", "a/._x.jpg", ".hidden/y.jpg"):
        save_image(tmp_path / name, format="JPEG")
    assert short_names(expand_images([tmp_path, tmp_path / "a/x.JPG"])) == ["a/x.JPG", "b/x.JPG"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a/1.jpg", 0), ("C:\\data\\b\\1.jpg", 1), ("2", 2), ("x/v1.5", 3), ("c/1.jpg", None), ("4.png", 5)],
)
def test_names_match_by_their_endings(name, expected):
    assert (
        NameIndex(["a/1.jpg", "b/1.jpg", "a/2.jpg", "v1.5.jpg", "4.jpg", "4.png"], "list").find(name) == expected
    )


def test_an_ambiguous_name_is_refused():
    with pytest.raises(UserError, match=r"a/1\.jpg or b/1\.jpg"):
        NameIndex(["a/1.jpg", "b/1.jpg"], "list").find("1.jpg")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
