"""``python -m benchmarks [NAME...] [--check FOLDER]``: measure us beside our peers."""

import argparse
import os
from importlib import import_module
from pathlib import Path

FAMILIES = ["ml", "bayes", "imputation", "fusion", "compositions"]
NAMES = [*(f"coverage.{family}" for family in FAMILIES), *FAMILIES, "pipeline"]
HEADER = "| Case | Unit | Ours | Peer | Theirs | Advantage |\n|---|---|--:|---|--:|--:|"


def figure(value: float | None, suffix: str = "") -> str:
    if value is None:
        return ""
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") + suffix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--check", type=Path, help="a folder of further real tables")
    options = parser.parse_args()
    if unknown := set(options.names) - {"coverage", *NAMES}:
        parser.error(f"no benchmark is named {unknown.pop()!r}")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"  # one thread each, for us and for the peers
    results = Path(__file__).parent / "results"
    results.mkdir(exist_ok=True)
    wanted = options.names or NAMES
    for name in (name for name in NAMES if name in wanted or name.split(".")[0] in wanted):
        lines = [HEADER]
        print(f"\n## {name}\n\n{HEADER}")
        for row in import_module(f"benchmarks.{name}").run(options.check):
            cells = [row.case, row.unit, figure(row.ours), row.peer, figure(row.theirs)]
            lines.append(f"| {' | '.join([*cells, figure(row.advantage, '×')])} |")
            print(lines[-1], flush=True)
        (results / f"{name}.md").write_text("\n".join(lines) + "\n")


main()
