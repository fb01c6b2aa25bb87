"""A network's weights as a table, with a row for each tensor."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dither._internal.errors import InputError, needing
from dither._internal.files.table import Table, column_of

_NAMES = ("name", "dtype", "shape", "base64")


def weights_table(arrays: Mapping[str, NDArray[Any]]) -> Table:
    rows = [
        (name, array.dtype.str, json.dumps(array.shape), base64.b64encode(array.tobytes()).decode())
        for name, array in arrays.items()
    ]
    return Table(_NAMES, ("text",) * 4, tuple(column_of(cells, "text") for cells in zip(*rows, strict=True)))


def state_dict(table: Table) -> dict[str, Any]:
    if table.names != _NAMES:
        raise InputError("Only a trained network has weights for PyTorch. Use to_pandas or to_dicts.")
    with needing("learn", "to_torch"):
        import torch
    return {
        name: torch.from_numpy(np.frombuffer(base64.b64decode(data), dtype).reshape(json.loads(shape)).copy())
        for name, dtype, shape, data in table.rows()
    }
