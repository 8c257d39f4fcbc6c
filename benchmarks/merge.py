"""Times `perfctr report r.*.json` on 1,000 synthetic rank files. Needs no GPU.

Each has ten regions of FLOPS_DP, MEM and ENERGY, and two ranks share each card.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfctr.analysis.ranks.sharing import presence
from perfctr.groups.evaluate import Evaluator
from perfctr.groups.library import find_groups
from perfctr.groups.model import BUILT_IN_NAMES
from perfctr.model.result import GpuInfo, Region, Result
from perfctr.model.value import estimated

RANKS, REGIONS, CALLS = 1000, 10, 100


def template() -> Result:
    evaluator = Evaluator(find_groups(["FLOPS_DP,MEM,ENERGY"]), {})
    counters = [c for g in evaluator.groups for c in g.events.values()]
    regions = [Region(f"region {number}", 0, CALLS) for number in range(REGIONS)]
    for region in regions:
        values = {
            name: estimated(random.uniform(1, 2), 0.01, 0.1)
            for name in [*BUILT_IN_NAMES, *counters]
        }
        evaluator.fill(region, None, values, values)
    return Result(regions, list(evaluator.infos.values()), command=["synthetic"], job_size=RANKS)


def main() -> None:
    result = template()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"r.{rank}.json") for rank in range(RANKS)]
        for rank, path in enumerate(files):
            card = f"GPU-{rank // 2}"
            result.ranks, result.gpus = [rank], [GpuInfo(0, "synthetic", card)]
            starts = [1000 + call + random.random() / 4 for call in range(CALLS)]
            for region in result:
                region.presence = presence(card, starts, [start + 0.5 for start in starts])
            path.write_text(result.to_json())
        megabytes = sum(path.stat().st_size for path in files) / 1e6
        for what, options in (("tables", []), ("JSON", ["-o", f"{folder}/all.json"])):
            began = time.perf_counter()
            command = [sys.executable, "-m", "perfctr", "report", *files, *options]
            subprocess.run(command, check=True, capture_output=True)
            seconds = time.perf_counter() - began
            print(f"{RANKS} files, {megabytes:.0f} MB, to {what}: {seconds:.1f} s (target: 5 s)")


if __name__ == "__main__":
    main()
