import numpy as np
import pytest
from PIL import Image

from mmwsod import UserError
from mmwsod.formats.files import atomic_path
from mmwsod.formats.image_names import NameIndex
from mmwsod.formats.images import expand_images, image_shape, read_image, short_names, unreadable_images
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


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("L", "a.jpg"),
        ("1", "a.png"),
        ("P", "a.gif"),
        ("CMYK", "a.jpg"),
        ("CMYK", "a.tif"),
        ("RGB", "a.heic"),
        ("I", "a.tif"),
        ("F", "a.tif"),
    ],
)
def test_every_kind_of_pixel_becomes_rgb(tmp_path, mode, name):
    image = Image.new("RGB", (64, 32), "white")
    image.paste("black", (0, 0, 32, 32))
    image.convert("L").convert(mode).save(tmp_path / name)
    assert read_image(tmp_path / name)[16, [4, 60]] == pytest.approx(np.array([[0] * 3, [255] * 3]), abs=4)


def test_a_heic_photo_is_turned_once(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    turned = save_image(tmp_path / "turned.HEIC", exif=exif.tobytes(), quality=-1, chroma=444)
    assert image_shape(turned) == (60, 40)
    assert (
        abs(read_image(turned) - np.rot90(read_image(save_image(tmp_path / "a.png")), -1).astype(int)).mean() < 3
    )


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_transparent_is_white(tmp_path, mode):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)).convert(mode).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == [[[255] * 3, [0] * 3]]


def test_cut_empty_and_huge_images_are_unreadable(tmp_path, monkeypatch):
    paths = [
        save_image(tmp_path / f"{name}.jpg", height=400, width=side)
        for name, side in dict(good=400, cut=400, empty=9, huge=401).items()
    ]
    paths[1].write_bytes(paths[1].read_bytes()[:2000])
    paths[2].write_bytes(b"")
    monkeypatch.setattr("mmwsod.formats.images.MAX_PIXELS", 160_000)
    faults = unreadable_images(paths)
    assert list(faults) == paths[1:] and "more than 160,000 pixels" in faults[paths[3]]


def test_a_link_to_a_folder_above_is_not_followed(tmp_path):
    image = save_image(tmp_path / "a" / "x.jpg")
    save_image(tmp_path / "__MACOSX" / "x.jpg")
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert expand_images([tmp_path]) == [image]
