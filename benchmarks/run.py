"""Run the benchmarks and print Markdown tables: run.py [NAME...]. Run nothing else meanwhile."""

import sys

import analyst_queries
import attributing
import auditing
import books
import clusters
import collecting
import comparisons
import database_queries
import database_sources
import databases
import evaluation
import forecasts
import graphs
import hierarchies
import images
import inference
import installing
import learning
import noise
import page_views
import reading
import scorecard
import service
import statistical_files
import stream_intervals
import streams
import synthesis
import synthesis_scorecard
import synthetic_inference
import tpch
import trajectories
import weighting
from common import Skip

BENCHMARKS = {
    "install": installing.main,
    "noise": noise.main,
    "audit": auditing.main,
    "page-views": page_views.main,
    "scale": page_views.scale,
    "beside-release": page_views.beside_release,
    "sources": database_sources.main,
    "formats": statistical_files.main,
    "reading": reading.main,
    "spark": clusters.main,
    "scorecard": scorecard.main,
    "analyst-queries": analyst_queries.main,
    "tpch": tpch.main,
    "books": books.main,
    "comparisons": comparisons.main,
    "weights": weighting.main,
    "hierarchies": hierarchies.main,
    "hierarchy-intervals": hierarchies.coverage,
    "streams": streams.main,
    "stream-intervals": stream_intervals.main,
    "service": service.main,
    "forecasts": forecasts.main,
    "attribution": attributing.main,
    "collect": collecting.main,
    "synth-aim": synthesis.beside_aim,
    "synth-raw": synthesis.raw,
    "synth-scorecard": synthesis_scorecard.main,
    "synth-inference": synthetic_inference.main,
    "evaluation": evaluation.main,
    "synth-scale": synthesis.scale,
    "databases": databases.main,
    "database-queries": database_queries.main,
    "database-scale": databases.scale,
    "database-peers": databases.beside_peer,
    "trajectories": trajectories.main,
    "trajectories-scale": trajectories.scale,
    "graphs": graphs.main,
    "graphs-scale": graphs.scale,
    "models": learning.classical,
    "inference": inference.main,
    "training": learning.networks,
    "images": images.main,
    "images-trained": images.trained,
    "images-long": images.long,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"## {name}\n", flush=True)
        try:
            BENCHMARKS[name]()
        except Skip as reason:
            print(f"Skipped: {reason}.\n")
