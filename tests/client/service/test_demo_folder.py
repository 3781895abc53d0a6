import pytest

import feedline as fl
from feedline.demo import _jpegs_in, run_demo


def test_looping_and_broken_links_are_passed_over(tmp_path):
    (tmp_path / "cat.JPG").touch()
    (tmp_path / "gone.jpg").symlink_to("nowhere")
    (tmp_path / "again").symlink_to(".")
    assert _jpegs_in(tmp_path) == [str(tmp_path / "cat.JPG")]


def test_a_file_that_is_no_image_is_named(tmp_path):
    (tmp_path / "notes.jpg").write_text("not an image")
    with pytest.raises(fl.UserFunctionError, match=r"notes\.jpg"):
        run_demo(tmp_path)
