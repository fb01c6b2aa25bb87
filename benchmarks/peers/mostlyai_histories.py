"""MOSTLY AI's engine with its DP option, on rows in order and their parents. It prints the epsilon that it reports.

Without --parents, the subjects are ids alone, and their number is taken to be public. With it, a model of the
parents and one of the rows each get half of the budget. The engine stops when its epsilon is spent, so its noise is
set to last for the epochs.

All of epsilon goes to training. Ranges, categories and the longest history are read without DP, which favours the peer.
"""

# ruff: noqa: E402
import argparse
import sys
from pathlib import Path

# Tables need neither, and they fail to import beside a CPU build of PyTorch.
sys.modules.update(torchvision=None, torchaudio=None)

import pandas as pd
from mostlyai import engine
from mostlyai.engine.domain import DifferentialPrivacyConfig
from opacus.accountants.utils import get_noise_multiplier

BATCH = 512
WINDOW = 8  # rows of a history that are trained on at once
TRAINING_SHARE = 0.8  # of the subjects, as is the engine's default

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", type=Path)
parser.add_argument("out", type=Path, help="a folder")
parser.add_argument("--parents", type=Path)
parser.add_argument("--key", required=True)
parser.add_argument("--order", required=True)
parser.add_argument("--drop", action="append", default=[])
parser.add_argument("--categorical", action="append", default=[])
parser.add_argument("--epsilon", type=float, required=True)
parser.add_argument("--delta", type=float, required=True)
parser.add_argument("--epochs", type=int, required=True)
parser.add_argument("--longest", type=int, required=True, help="histories are cut to so many rows")
arguments = parser.parse_args()
key, models = arguments.key, 2 if arguments.parents else 1


def read(file):
    table = pd.read_csv(file).drop(columns=arguments.drop, errors="ignore").convert_dtypes()
    if arguments.order in table and not pd.api.types.is_numeric_dtype(table[arguments.order]):
        table[arguments.order] = pd.to_datetime(table[arguments.order])
    return table.astype({column: "string" for column in arguments.categorical if column in table})


def copy(file, table, subjects, context=None, **roles):
    """Train a model of one table, and write its rows. `context` holds the synthetic parents."""
    name = file.name.split(".")[0]
    workspace = arguments.out / name
    epsilon, delta = arguments.epsilon / models, arguments.delta / models
    noise = get_noise_multiplier(
        target_epsilon=0.99 * epsilon,
        target_delta=delta,
        sample_rate=1 / (TRAINING_SHARE * subjects // BATCH),
        epochs=arguments.epochs,
    )
    privacy = DifferentialPrivacyConfig(max_epsilon=epsilon, delta=delta, noise_multiplier=noise)
    engine.split(table, **roles, trn_val_split=TRAINING_SHARE, workspace_dir=workspace)
    engine.analyze(workspace_dir=workspace)
    engine.encode(workspace_dir=workspace)
    engine.train(
        model="MOSTLY_AI/Small",
        max_sequence_window=WINDOW,
        max_epochs=arguments.epochs,
        batch_size=BATCH,
        gradient_accumulation_steps=1,
        enable_flexible_generation=False,
        differential_privacy=privacy,
        device="cpu",
        workspace_dir=workspace,
    )
    engine.generate(ctx_data=context, sample_size=subjects, device="cpu", workspace_dir=workspace)
    made = pd.read_parquet(workspace / "SyntheticData")
    made.to_csv(arguments.out / f"{name}.csv", index=False)
    print(pd.read_csv(workspace / "ModelStore" / "model-data" / "progress-messages.csv")["dp_eps"].max())
    return made


engine.set_random_state(0)
rows = read(arguments.rows).sort_values([key, arguments.order], kind="stable")
rows = rows.groupby(key).head(arguments.longest)
if arguments.parents:
    parents = read(arguments.parents)
    made = copy(arguments.parents, parents, len(parents), tgt_primary_key=key)
    copy(arguments.rows, rows, len(parents), made, tgt_context_key=key, ctx_data=parents, ctx_primary_key=key)
else:
    copy(arguments.rows, rows, rows[key].nunique(), tgt_context_key=key)
