"""The million's suite of 333,334 cases, replayed 30 times. It needs about 5 GB of disk."""

from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.commands import AGENT, DFAH, REPLAYS, Command, work, workplace
from benchmarks.local_runs import COMPLETE, MILLION, TWO_WORKERS
from benchmarks.peers import Figures


def ten_million(scratch: Path, cases: int = -(-MILLION // REPLAYS), replays: int = 30) -> Figures:
    folder = workplace(scratch, "ten-million")
    words = [DFAH, "run", *AGENT, "--out", "run", "--replays", replays, *TWO_WORKERS]
    ended = Command(words, folder, work(cases * REPLAYS)).wait(expect=COMPLETE)
    # Blocks hold equally many episodes, and a block's folder last changes with its last result.
    done_at = sorted(block.stat().st_mtime for block in (folder / "run/packs").iterdir())
    tenths_s = [end - start for start, end in pairwise(done_at[:: (len(done_at) - 1) // 10])]
    return {
        "rate": cases * replays / ended.seconds,
        "peak_mb": ended.peak_mb,
        "slowest_tenth": median(tenths_s) / max(tenths_s),
    }
