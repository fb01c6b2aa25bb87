"""Synthetic images. Only the neural methods import PyTorch, and only while they train."""
