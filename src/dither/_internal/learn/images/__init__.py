"""Synthetic images. Only the neural methods import PyTorch, and only while they train."""

from dither._internal.learn.images.request import plan_images
from dither._internal.learn.images.saved import SavedImages

__all__ = ["SavedImages", "plan_images"]
