"""Files as cameras and people make them give the same pixels, or an error with the cause."""

import io
import struct
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps
from support import python, save

from superad import ImageError
from superad.imaging.decoding import decode
from superad.imaging.depth import Depth, to_rgb

COLOUR = np.random.default_rng(0).integers(0, 6, (40, 56, 3)).astype(np.uint8) * 51
GREY = np.random.default_rng(1).integers(0, 256, (40, 56), np.uint8)


def read(source, depth=None):
    return to_rgb(decode(source), depth)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(s, m) for s in ("png", "tiff", "bmp", "webp") for m in ("L", "RGB", "RGBA", "P")]
    + [("pgm", "L"), ("ppm", "RGB"), ("png", "LA")],
)
def test_lossless_formats_and_layouts_give_the_same_pixels(tmp_path, suffix, mode):
    pixels = np.dstack([GREY] * 3) if mode in ("L", "LA") else COLOUR
    image = Image.fromarray(pixels).convert(mode, dither=Image.Dither.NONE)
    image.save(tmp_path / f"a.{suffix}", lossless=True)
    assert np.array_equal(read(tmp_path / f"a.{suffix}"), pixels)
    assert np.array_equal(read(image), pixels)


def test_every_kind_of_source_gives_the_same_score(tmp_path, detector, good):
    grey = good[..., 1]
    path = save(tmp_path / "a.png", grey)
    sources = [path, str(path), path.read_bytes(), Image.fromarray(grey), grey, grey[..., None]]
    sources += [np.dstack([grey] * 3), np.asfortranarray(np.dstack([grey] * 3))]
    assert len({detector.predict(source).score for source in sources}) == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((3, 40, 56), np.uint8), "shape"),
        (np.zeros((40, 56, 4), np.uint8), "shape"),
        (np.zeros((40, 56), np.float32), "float32"),
        (np.zeros((40, 56), np.int64), "int64"),
        (np.zeros((0, 56), np.uint8), "no pixels"),
        ([[0]], "got list"),
        (None, "got NoneType"),
    ],
)
def test_other_shapes_and_types_get_a_precise_error(source, cause):
    with pytest.raises(ImageError, match=cause):
        read(source)


def deep(pixels, bits, high=False):
    values = (pixels * ((2**bits - 1) / 255)).round().astype(np.uint16)
    return values << (16 - bits) if high else values


@pytest.mark.parametrize("high", [False, True])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tiff", "ppm"])
def test_any_depth_in_a_16_bit_file_gives_the_8_bit_picture(tmp_path, suffix, bits, high):
    path = tmp_path / f"a.{suffix}"
    depth = Depth.settle([int(deep(COLOUR, bits, high).max())], None)
    for pixels in (COLOUR, COLOUR // 2):  # The darker frame is not stretched by its own range.
        cv2.imwrite(str(path), deep(pixels, bits, high)[..., ::-1])
        assert np.abs(read(path, depth).astype(int) - pixels).max() <= 1


@pytest.mark.parametrize(("fitted", "given"), [(12, 16), (16, 12), (10, 12), (None, 12)])
def test_another_depth_than_the_models_is_an_error_that_names_both(fitted, given):
    depth = fitted and Depth.settle([2**fitted - 1], None)
    with pytest.raises(ImageError, match=rf"\({given} bits\).*{fitted or 8}.bit"):
        read(deep(GREY, given), depth)


def test_an_8_bit_file_is_read_correctly_by_a_12_bit_model():
    assert np.array_equal(read(COLOUR, Depth.settle([4095], None)), COLOUR)


def test_planar_16_bit_tiff_is_read_correctly(tmp_path):
    planes = np.moveaxis(deep(COLOUR, 16), -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert np.array_equal(read(tmp_path / "a.tif"), COLOUR)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff"])
def test_a_rotation_tag_is_obeyed(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"quality": 100} if suffix == "jpg" else {}
    path = save(tmp_path / f"a.{suffix}", GREY, exif=exif, **options)
    stored = Image.fromarray(GREY)
    stored.info["exif"] = exif.tobytes()
    upright = np.asarray(ImageOps.exif_transpose(stored))
    with Image.open(io.BytesIO(path.read_bytes())) as opened:
        for source in (path, opened):
            assert np.abs(read(source)[..., 0].astype(int) - upright).max() <= 2


@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "bmp", "webp", "ppm"])
def test_a_half_written_image_is_an_error(tmp_path, suffix, share):
    path = save(tmp_path / f"a.{suffix}", COLOUR)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ImageError, match=rf"a\.{suffix} is cut off"):
        read(path)


def test_other_unusable_files_name_their_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_bytes(b"hello there")
    save(tmp_path / "pages.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)])
    tifffile.imwrite(tmp_path / "float.tif", GREY.astype(np.float32))
    causes = {
        "empty.png": "is empty",
        "text.png": "is not a PNG",
        "pages.tif": "holds 2 pages",
        "float.tif": "holds float32",
        "absent.png": "cannot be opened",
    }
    for name, cause in causes.items():
        with pytest.raises(ImageError, match=f"{name} {cause}"):
            read(tmp_path / name)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_a_cut_out_is_read_on_a_fixed_grey_whatever_lies_under_it(tmp_path, suffix):
    alpha = np.full(GREY.shape, 255, np.uint8)
    alpha[:10], alpha[20, 20] = 0, 254
    pixels = read(save(tmp_path / f"a.{suffix}", np.dstack([COLOUR, alpha]), lossless=True))
    assert (pixels[:10] == 128).all()
    assert np.abs(pixels[10:].astype(int) - COLOUR[10:]).max() <= 1


@pytest.mark.parametrize("below", [False, True])
def test_a_tiff_with_its_thumbnail_first_is_read_at_full_size(tmp_path, below):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(COLOUR[::8, ::8], subfiletype=1, subifds=int(below))
        file.write(COLOUR, subfiletype=0)
    assert np.array_equal(read(tmp_path / "a.tif"), COLOUR)
    tifffile.imwrite(tmp_path / "a.tif", COLOUR[::8, ::8], subfiletype=1)
    with pytest.raises(ImageError, match="only a thumbnail"):
        read(tmp_path / "a.tif")


def test_a_tiffs_extra_sample_is_transparency_only_if_it_says_so(tmp_path):
    def written(colour, extra, kind):
        tifffile.imwrite(tmp_path / "a.tif", np.dstack([colour, extra]), extrasamples=[kind])
        return read(tmp_path / "a.tif").astype(int)

    assert np.array_equal(written(COLOUR, GREY, "unspecified"), COLOUR)
    premultiplied = np.uint8((COLOUR * (GREY[..., None] / 255)).round())
    straight = written(COLOUR, GREY, "unassalpha")
    assert np.abs(written(premultiplied, GREY, "assocalpha") - straight).max() <= 1


def test_a_png_with_a_large_profile_is_read(tmp_path):
    path = save(tmp_path / "a.png", COLOUR)
    content, chunk = path.read_bytes(), b"iCCPp\0\0" + zlib.compress(bytes(9_000_000), 0)
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    assert np.array_equal(read(content[:33] + chunk + content[33:]), COLOUR)


def test_a_whole_file_that_cannot_be_read_is_not_called_cut_off(tmp_path):
    for name, codec in (("a.avi", "MJPG"), ("a.mp4", "mp4v"), ("a.mkv", "MJPG")):
        video = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*codec), 5, (56, 40))
        video.write(COLOUR)
        video.release()
        with pytest.raises(ImageError, match="is a video"):
            read(tmp_path / name)
    with pytest.raises(ImageError, match="is a 12-bit JPEG"):
        read(imagecodecs.jpeg8_encode(deep(GREY, 12), bitspersample=12))
    tiff = bytearray(save(tmp_path / "a.tif", GREY).read_bytes())
    struct.pack_into("<H", tiff, tiff.index(struct.pack("<HHI", 259, 3, 1)) + 8, 34661)
    with pytest.raises(ImageError, match="compressed as JBIG, and there is no decoder"):
        read(tiff)


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
def test_a_missing_codec_and_a_lack_of_memory_are_called_so(tmp_path):
    tifffile.imwrite(tmp_path / "lzw.tif", GREY, compression="lzw")
    (tmp_path / "large.png").write_bytes(claiming(32_000, "png"))
    (tmp_path / "large.tif").write_bytes(claiming(32_000, "tiff"))
    code = """
import pathlib, psutil, resource, sys
sys.modules["imagecodecs._imcd"] = None
from superad.imaging.decoding import ImageError, decode
import tifffile
room = psutil.Process().memory_info().vms + 2**28
resource.setrlimit(resource.RLIMIT_AS, (room, room))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        decode(path, 2**30)
    except ImageError as error:
        print(error)
"""
    png, tiff, lzw = python(code, tmp_path).stdout.splitlines()
    assert "ran out of memory" in png
    assert "ran out of memory" in tiff
    assert "decoder" in lzw


def test_a_camera_jpeg_with_an_embedded_preview_is_read(tmp_path):
    preview = Image.fromarray(COLOUR[:8, :8])
    path = save(tmp_path / "a.jpg", COLOUR, format="MPO", save_all=True, append_images=[preview])
    assert read(path).shape == COLOUR.shape


def claiming(side, suffix):
    """A small file whose header says that it is `side` pixels square."""
    file = io.BytesIO()
    Image.fromarray(GREY).save(file, suffix)
    content = bytearray(file.getvalue())
    if suffix == "png":
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    elif suffix == "jpeg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    elif suffix == "bmp":
        struct.pack_into("<II", content, 18, side, side)
    else:
        for tag in (256, 257):
            struct.pack_into("<I", content, content.index(struct.pack("<HHI", tag, 4, 1)) + 8, side)
    return bytes(content)


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
def test_oversized_files_are_refused_from_the_header_under_a_2_gb_cap(tmp_path):
    for suffix in ("png", "jpeg", "bmp", "tiff"):
        (tmp_path / f"huge.{suffix}").write_bytes(claiming(60_000, suffix))
    code = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from superad.imaging.decoding import ImageError, decode
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        decode(path)
    except ImageError as error:
        print(error)
"""
    assert python(code, tmp_path).stdout.count("60000x60000, which is more than the limit") == 4


def test_the_limit_on_pixels_is_adjustable():
    with pytest.raises(ImageError, match=r"limit of 0\.001 megapixels"):
        decode(GREY, max_pixels=1000)


@pytest.mark.parametrize("between", [b"\xff\xff", b"\0\1\2"], ids=["fill", "stray"])
def test_bytes_between_a_jpegs_segments_change_nothing(between):
    content = cv2.imencode(".jpg", np.full((20, 30, 3), 90, np.uint8))[1].tobytes()
    padded = content.replace(b"\xff\xc0", between + b"\xff\xc0", 1)
    assert np.array_equal(decode(padded).colour, decode(content).colour)
