"""Feedline beside its peers. Run each with `python -m`, or through the Makefile."""

import os

# Set before any library loads: none may report usage, or look for a cloud or a GPU.
os.environ.update(
    CUDA_VISIBLE_DEVICES="", DO_NOT_TRACK="1", NO_GCE_CHECK="true", TF_CPP_MIN_LOG_LEVEL="3"
)
