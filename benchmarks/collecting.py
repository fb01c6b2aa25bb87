"""Local DP: a million clients beside pure-ldp, and finding frequent words with no list of candidates."""

import csv
import gzip
import json
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from common import DATA, DITHER, HERE, WORK, need, scratch, table, timed

from dither._internal.core.noise import BulkSource
from dither._internal.kinds.collect.estimates import guessed
from dither._internal.kinds.collect.trusted.reports import send
from dither.client import new_collection
from dither.collect import estimate

CLIENTS, DOMAIN, EPSILON = 1_000_000, 1024, 2
PEER_SAMPLES = {"unary": 200_000, "hashing": 20_000, "sketch": 200_000}  # its time is linear in the clients


def main() -> None:
    header = [
        "Method",
        "Dither, CPU s",
        "Through a file",
        "pure-ldp, CPU s",
        "Its sample",
        "Ratio",
        "With file",
    ]
    table([*header, "Squared error per client", "pure-ldp's"], _speeds())
    table(["Epsilon", "Words found", "False", "Of the top 10", "Of the top 20", "CPU s"], _words())


def _speeds() -> Iterator[list[object]]:
    """Encoding and aggregating in memory, as the peer does; then with a budget, a file and the search for repeats."""
    peer = need(WORK / "collect-peers" / "bin" / "python")
    shares = 1 / np.arange(1, DOMAIN + 1)
    held = np.random.default_rng(0).choice(DOMAIN, CLIENTS, p=shares / shares.sum())
    names, truth = [str(value) for value in range(DOMAIN)], np.bincount(held, minlength=DOMAIN)
    values = [names[value] for value in held]
    for name, sample in PEER_SAMPLES.items():
        other = None if name == "sketch" else names[-1]
        collection = new_collection(name, epsilon=EPSILON, values=names, other=other, method=name)
        method, start = collection._method, time.process_time()
        tally = method.empty()
        for payloads in method.fresh(BulkSource(), method.codes(values)):
            method.add(tally, payloads)
        counts = guessed(collection, tally, CLIENTS, names)[1].estimate
        ours = time.process_time() - start
        with scratch() as folder:
            start = time.process_time()
            with (folder / "reports.txt").open("wb") as file:
                for (lines,) in send(collection, folder / "state", BulkSource(), "row", values).blocks:
                    file.write(lines)
            estimate(collection, folder / "reports.txt")
            whole = time.process_time() - start
            np.save(folder / "held.npy", held[:sample])
            printed = timed(
                peer, HERE / "peers" / "pure_ldp_oracles.py", name, EPSILON, DOMAIN, folder / "held.npy"
            )
        seconds, error = map(float, printed.output.split())
        theirs = seconds * CLIENTS / sample
        times = [f"{ours:.2f}", f"{whole:.2f}", f"{theirs:.0f}", f"{sample:,}"]
        errors = [f"{np.mean((counts - truth) ** 2) / CLIENTS:.2f}", f"{error:.2f}"]
        yield [method.title, *times, f"{theirs / ours:.0f}x", f"{theirs / whole:.0f}x", *errors]


def _words() -> Iterator[list[object]]:
    path, counts = need(DATA / "english_word_counts.csv.gz"), Counter[str]()
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            counts[row["word"][:10]] += int(row["count"])
    ranked = [word for word, _ in counts.most_common()]
    for epsilon in (4, 8, 12):
        options = [
            "--weight",
            "count",
            "--clients",
            CLIENTS,
            "--method",
            "words",
            "--epsilon",
            epsilon,
            "--json",
        ]
        usage = timed(*DITHER, "collect", "simulate", path, "word", *options)
        found = {row["value"] for row in json.loads(usage.output)["estimates"]}
        hits = [len(found.intersection(ranked[:top])) for top in (10, 20)]
        yield [epsilon, len(found), len(found - counts.keys()), *hits, f"{usage.cpu:.0f}"]
