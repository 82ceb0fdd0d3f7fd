"""Profit lost and CPU time: FastPLOT at its defaults, against other tools after a search over their settings.

    pip install . -r benchmarks/peers/requirements.txt
    ONESIDED_DATA=folder python benchmarks/peers

docs/benchmarks.md has the method, and the files that the folder must hold.
"""

import os

# Before any numeric library is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import argparse
import json
from importlib.metadata import version
from pathlib import Path

import joblib
from policies import OURS, PEERS, SLOW_PEERS
from study import SEARCH_SEED, study
from summary import summarise
from tables import SMALL, SOURCES, load

LIBRARIES = ("onesided", "contextualbandits", "lightgbm", "mabwiser", "scikit-learn", "vowpalwabbit")


def parse():
    parser = argparse.ArgumentParser("peers", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=6000, help="the most cases in a run, with its history (6000)")
    parser.add_argument("--seeds", type=int, default=5, help="reported runs in each cell (5)")
    parser.add_argument("--tables", nargs="+", choices=SOURCES, default=list(SOURCES), help="(all)")
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each (1)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run and every trial of the search")
    arguments = parser.parse_args()
    if arguments.rows < 500 or not 1 <= arguments.seeds <= SEARCH_SEED or arguments.jobs < 1:
        parser.error(f"--rows must be at least 500, --seeds from 1 to {SEARCH_SEED}, and --jobs at least 1")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    if not os.environ.get("ONESIDED_DATA"):
        parser.error("set ONESIDED_DATA to the folder of tables that docs/benchmarks.md describes")
    folder = Path(os.environ["ONESIDED_DATA"])
    if missing := [SOURCES[name].file for name in arguments.tables if not (folder / SOURCES[name].file).is_file()]:
        parser.error(f"{folder} lacks {', '.join(missing)}; add what is missing, or narrow --tables")
    return arguments, folder


def main():
    arguments, folder = parse()
    tables = ((name, load(folder, name)) for name in dict.fromkeys(arguments.tables))
    studies = joblib.Parallel(arguments.jobs)(
        joblib.delayed(study)(policy, kind, name, table, arguments.rows, arguments.seeds)
        for name, table in tables
        for policy, kind in (OURS | PEERS | (SLOW_PEERS if name == SMALL else {})).items()
    )
    if arguments.json:
        versions = {name: version(name) for name in LIBRARIES}
        arguments.json.write_text(json.dumps({"rows": arguments.rows, "versions": versions, "studies": studies}))
    print(summarise(studies))


if __name__ == "__main__":
    main()
