"""Cosines and sines as whole numbers, for random Fourier features that are summed exactly."""

import numpy as np

WAVE = 1024
"""Grid points to 1."""

_ANGLES = np.arange(256) * 2 * np.pi / 256
WAVES = (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) * (WAVE - 1e-6)).astype(np.int64)
"""For each phase. They are rounded towards zero, so no row is longer than WAVE."""
