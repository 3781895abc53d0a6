import io
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image, ImageFile

from feedline.image import decode, random_resized_crop
from feedline.image.crop import sample_box
from feedline.image.jpeg import JpegSource
from feedline.image.source import Box
from feedline_core.errors import DataError, InvalidArgumentError, MissingExtraError

pytestmark = pytest.mark.filterwarnings("error")

SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
FRAME, SCAN, END = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"


@cache
def scene(height=120, width=160):
    """Noise whose amplitude falls as 1/frequency, as a photograph's does, with milder colour."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = np.inf
    spectrum = np.fft.rfft2(default_rng(0).normal(size=(4, height, width))) / frequency
    fields = np.fft.irfft2(spectrum, (height, width))
    fields /= fields.std()
    channels = 128 + 45 * fields[0] + 12 * fields[1:]
    return Image.fromarray(np.dstack(channels).clip(0, 255).astype(np.uint8))


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def patch(data, marker, offset, replacement):
    at = data.index(marker) + offset
    return data[:at] + replacement + data[at + len(replacement) :]


def pillow_rgb(data):
    image = Image.open(io.BytesIO(data))
    return np.asarray(image.convert("RGBA"))[..., :3]


def psnr(actual, expected):
    error = np.mean((actual.astype(float) - expected) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-9))


def crop(data, seed=0, size=64, **options):
    return random_resized_crop(data, size, default_rng(seed), **options)


def reference_crop(pixels, seed, size):
    box = sample_box(*pixels.shape[:2], SCALE, RATIO, default_rng(seed))
    return np.asarray(Image.fromarray(box.cut(pixels)).resize(size[::-1], Image.BILINEAR))


def assert_owned_rgb(pixels, size):
    assert (pixels.shape, pixels.dtype) == ((*size, 3), np.uint8)
    assert pixels.flags.writeable and pixels.flags.c_contiguous


def with_alpha():
    image = scene().copy()
    image.putalpha(scene().convert("L"))
    return image


def cmyk_jpeg():
    return encode(Image.merge("CMYK", [*scene().split(), scene().convert("L").rotate(180)]))


JPEG = encode(scene(), quality=90)
KINDS = {
    "baseline": JPEG,
    "odd size": encode(scene(101, 77)),
    "4:4:4": encode(scene(), subsampling="4:4:4"),
    "4:2:2": encode(scene(), subsampling="4:2:2"),
    "progressive": encode(scene(), progressive=True),
    "restarts": encode(scene(), restart_marker_rows=1),
    "grey": encode(scene().convert("L")),
    "cmyk": cmyk_jpeg(),
    "ycck": patch(cmyk_jpeg(), b"Adobe", 11, b"\x02"),
    "thumbnail in the header": encode(scene(), comment=encode(scene(16, 16))),
    "png": encode(scene(), "PNG"),
    "alpha": encode(with_alpha(), "PNG"),
    "grey alpha": encode(with_alpha().convert("LA"), "PNG"),
    "palette": encode(scene().quantize(), "PNG", transparency=bytes(range(256))),
    "webp": encode(scene(), "WEBP"),
    "gif": encode(scene(), "GIF"),
    "bmp": encode(scene(), "BMP"),
    "tiff": encode(scene(), "TIFF"),
}
each_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)
each_function = pytest.mark.parametrize("function", [decode, crop])


@each_kind
def test_decode_equals_pillow(data):
    expected = pillow_rgb(data)
    pixels = decode(data)
    assert_owned_rgb(pixels, expected.shape[:2])
    np.testing.assert_array_equal(pixels, expected)


@each_kind
def test_a_crop_shows_the_sampled_region(data):
    for seed in range(4):
        pixels = crop(data, seed, (72, 96), flip=False)
        assert_owned_rgb(pixels, (72, 96))
        assert psnr(pixels, reference_crop(decode(data), seed, (72, 96))) > 30


@pytest.mark.parametrize(("format", "dtype"), [("PNG", "<u2"), ("TIFF", ">u2")])
def test_16_bit_samples_keep_their_high_byte(format, dtype):
    data = encode(Image.fromarray(np.array([[0, 0x1234, 0xFFFF]], dtype)), format)
    assert decode(data).tolist() == [[[0] * 3, [0x12] * 3, [0xFF] * 3]]


def test_floating_point_samples_are_refused():
    with pytest.raises(DataError, match="no fixed range"):
        decode(encode(scene().convert("F"), "TIFF"))


@each_function
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation_is_ignored(function, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    tagged, plain = encode(scene(), format, exif=exif), encode(scene(), format)
    np.testing.assert_array_equal(function(tagged), function(plain))


SLIPS = {
    "junk between segments": JPEG.replace(FRAME, b"junk" + FRAME, 1),
    "unknown JFIF version": patch(JPEG, b"JFIF", 5, b"\x02"),
    "zeroed scan fields": patch(JPEG, SCAN, 11, bytes(3)),
    "padding before the end": JPEG[:-2] + bytes(40) + END,
    "bytes after the end": JPEG + b"trailer",
}


@each_function
@pytest.mark.parametrize("data", SLIPS.values(), ids=SLIPS)
def test_harmless_encoder_slips_are_accepted(function, data):
    np.testing.assert_array_equal(function(data), function(JPEG))


def test_an_unusual_chroma_layout_decodes():
    # One grey unit with 3x1 luma blocks: each block is a zero DC difference and an end of block.
    template = encode(Image.new("RGB", (24, 8)))
    header = patch(template, FRAME, 11, b"\x31")[: template.index(SCAN) + 14]
    bits = "001010" * 3 + "0000" * 2 + "1" * 6
    data = header + int(bits, 2).to_bytes(4, "big") + END
    np.testing.assert_array_equal(decode(data), np.full((8, 24, 3), 128))
    np.testing.assert_array_equal(crop(data), np.full((64, 64, 3), 128))


@pytest.mark.parametrize("kind", ["baseline", "odd size", "4:2:2", "grey", "cmyk"])
@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_skipping_lower_rows_changes_no_pixel(kind, reduction):
    def top_rows(rows):
        size = (rows // reduction, 64 // reduction)
        return JpegSource(KINDS[kind]).read_region(Box(0, 0, rows, 64), size)

    whole = top_rows(JpegSource(KINDS[kind]).height)
    for rows in (8, 17, 32, 43, 96):
        part = top_rows(rows)
        assert part.shape[:2] == (int(rows / reduction + 0.5), 64 // reduction)
        np.testing.assert_array_equal(part, whole[: len(part)])


@pytest.mark.parametrize(
    ("shape", "format", "median_floor", "floor"),
    [((375, 500), "JPEG", 37, 30), ((1200, 1600), "JPEG", 29, 27), ((375, 500), "PNG", 37, 30)],
)
def test_quality_against_pillows_antialiased_resize(shape, format, median_floor, floor):
    data = encode(scene(*shape), format, quality=90)
    pixels = pillow_rgb(data)
    decibels = [
        psnr(crop(data, seed, 224, flip=False), reference_crop(pixels, seed, (224, 224)))
        for seed in range(24)
    ]
    print(f"{format} {shape}: median {np.median(decibels):.1f} dB, worst {min(decibels):.1f} dB")
    assert np.median(decibels) > median_floor and min(decibels) > floor


def test_large_reductions_do_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (700, 350))
    pixels = crop(encode(Image.fromarray(stripes), "PNG"), size=100, scale=(1, 1), ratio=(1, 1))
    assert np.abs(pixels - 127.5).max() < 12


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (3, 5), (9, 9), (17, 33)])
@pytest.mark.parametrize("size", [1, 2, 32])
def test_tiny_images_and_sizes(shape, size):
    data = encode(Image.new("L", shape[::-1], 90))
    for seed in range(8):
        np.testing.assert_array_equal(crop(data, seed, size), np.full((size, size, 3), 90))


def test_boxes_are_uniform_in_area_log_aspect_and_place():
    rng = default_rng(0)
    boxes = [sample_box(1000, 1000, (0.1, 0.4), (0.5, 2), rng) for _ in range(4000)]
    top, left, bottom, right = np.array(boxes).T
    rows, columns = bottom - top, right - left
    quantiles = np.linspace(0, 1, 5)
    for unit in (
        (rows * columns / 1e6 - 0.1) / 0.3,
        (np.log2(columns / rows) + 1) / 2,
        top / (1000 - rows),
        left / (1000 - columns),
    ):
        np.testing.assert_allclose(np.quantile(unit, quantiles), quantiles, atol=0.03)


def test_a_box_that_never_fits_falls_back_to_the_centre():
    assert sample_box(30, 1000, (0.9, 1), RATIO, default_rng(0)) == (0, 480, 30, 520)
    assert sample_box(1000, 30, (0.9, 1), RATIO, default_rng(0)) == (480, 0, 520, 30)
    assert sample_box(30, 30, (2, 3), RATIO, default_rng(0)) == (0, 0, 30, 30)


def test_the_draws_are_pinned():
    rng = default_rng(0)
    assert sample_box(375, 500, SCALE, RATIO, rng) == (130, 100, 301, 229)
    assert rng.random() == default_rng(0).random(23)[-1]


def test_flip_mirrors_half_of_the_crops():
    mirrored = 0
    for seed in range(200):
        plain, flipped = crop(JPEG, seed, flip=False), crop(JPEG, seed)
        assert_owned_rgb(flipped, (64, 64))
        if not np.array_equal(plain, flipped):
            np.testing.assert_array_equal(flipped, plain[:, ::-1])
            mirrored += 1
    assert 80 < mirrored < 120


def test_threads_give_the_same_bytes():
    def run(seed):
        return crop(JPEG if seed % 2 else KINDS["png"], seed).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(64))) == [run(seed) for seed in range(64)]


@each_function
def test_any_buffer_is_accepted_and_left_unchanged(function):
    array = np.frombuffer(JPEG, np.uint8)
    for buffer in (bytearray(JPEG), memoryview(JPEG), array, np.repeat(array, 2)[::2]):
        np.testing.assert_array_equal(function(buffer), function(JPEG))
        assert bytes(buffer) == JPEG


@each_function
@each_kind
def test_truncation_raises_quietly(function, data, capfd):
    for length in (0, 3, 30, 170, len(data) // 2, len(data) - 20):
        with pytest.raises(DataError, match="ignore_errors"):
            function(data[:length])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["baseline", "progressive", "restarts"])
def test_missing_rows_are_never_filled_with_grey(kind):
    data = KINDS[kind][: len(KINDS[kind]) // 3] + END
    with pytest.raises(DataError):
        decode(data)
    with pytest.raises(DataError):
        crop(data, scale=(0.5, 0.6))


@each_function
@pytest.mark.parametrize("kind", ["baseline", "progressive", "restarts", "png"])
def test_overwritten_data_raises_quietly(function, kind, capfd):
    data = bytearray(KINDS[kind])
    data[len(data) // 2 : len(data) // 2 + 1024] = default_rng(0).bytes(1024)
    with pytest.raises(DataError):
        function(data)
    assert capfd.readouterr().err == ""


def test_left_over_scan_data_is_not_taken_for_padding():
    with pytest.raises(DataError, match="extraneous"):
        decode(JPEG[:-2] + b"left over" * 5 + END)


@each_function
@pytest.mark.parametrize("kind", ["baseline", "png"])
def test_pillows_truncation_switch_hides_nothing(function, kind, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(DataError):
        function(KINDS[kind][:-500])


@each_function
def test_the_pixel_limit_is_checked_in_the_header(function):
    jpeg = patch(JPEG, FRAME, 5, struct.pack(">HH", 10_000, 9_000))
    chunk = b"IHDR" + struct.pack(">IIBBBBB", 9_000, 10_000, 8, 2, 0, 0, 0)
    png = patch(KINDS["png"], b"IHDR", 0, chunk + struct.pack(">I", zlib.crc32(chunk)))
    for data in (jpeg, png):
        with pytest.raises(DataError, match=r"9000x10000 pixels.*89,478,485"):
            function(data)


@each_function
@pytest.mark.parametrize(
    ("argument", "advice"),
    [
        ("cat.jpg", "Read the file"),
        (Path("cat.jpg"), "Read the file"),
        (np.zeros((4, 4, 3), np.uint8), "still encoded"),
        (None, "NoneType"),
    ],
)
def test_what_is_not_a_files_contents_is_refused(function, argument, advice):
    with pytest.raises(TypeError, match=advice):
        function(argument)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("size", [0, (8, -1), 8.0, (8, 8, 3), "88", True, None]),
        ("scale", [0.5, (1, 0.5), (-1, 1), (0.1, np.nan), ("a", "b")]),
        ("ratio", [(0, 1), (2, 1), (1, np.inf), (1, 2, 3)]),
        ("rng", [0, None, np.random.RandomState(0)]),
        ("flip", [0.5, "yes"]),
    ],
)
def test_bad_arguments_are_named(name, values):
    for value in values:
        with pytest.raises(InvalidArgumentError, match=f"^{name} must"):
            random_resized_crop(JPEG, **{"size": 8, "rng": default_rng(0), name: value})


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(MissingExtraError, match=r"feedline\[image\]"):
        decode(JPEG)


def test_importing_loads_no_optional_library():
    check = "import sys, feedline.image; assert not {'cv2', 'PIL', 'simplejpeg'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
