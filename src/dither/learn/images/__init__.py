"""Synthetic images. Only the neural methods import PyTorch, and only while they train."""

from dither.learn.images.request import plan_images
from dither.learn.images.saved import SavedImages

__all__ = ["SavedImages", "plan_images"]
