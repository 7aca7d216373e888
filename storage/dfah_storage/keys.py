"""Key names. Evidence is what verification covers; the rest only coordinates the work."""

from dfah_protocol.formats.plan import Attempt

# Evidence, inside a run's folder.
PLAN = "plan.json"
JOURNAL = "journal"
PACKS = "packs"
REPORTS = "reports"
EVIDENCE_FOLDERS = (JOURNAL, PACKS, REPORTS)

# Not evidence, inside a run's folder.
CLAIMS = "claims"
GATES = "gates"
INPUTS = "inputs"
SUITE_INPUTS = f"{INPUTS}/suite.v1.json.zst"
TRANSCRIPTS = "transcripts"
NOTES = "notes"
LOCK = ".lock"
LAST_COMMAND = ".command.json"

# What marks a folder as a run of dfah-bench.
BENCH_PLAN = "run-plan.json"

# Beside the runs. No run's name starts with a dot.
OPEN_RUNS = ".open"
SNAPSHOTS = ".snapshots"


def journal_entry(number: int) -> str:
    return f"{JOURNAL}/{number:08d}.json"


def pack_block(block: int) -> str:
    return f"{PACKS}/{block:05d}"


def pack(block: int, sha256: str) -> str:
    return f"{pack_block(block)}/{sha256}.zst"


def report(report_id: str) -> str:
    return f"{REPORTS}/{report_id}.json"


def claim_block(block: int) -> str:
    return f"{CLAIMS}/{block:05d}"


def claim(attempt: Attempt, block_episodes: int) -> str:
    return f"{claim_block(attempt.episode // block_episodes)}/{attempt.episode}.{attempt.number}"


def transcript(attempt: Attempt) -> str:
    return f"{TRANSCRIPTS}/{attempt.episode:08d}.{attempt.number}.json"


def snapshot(study: str) -> str:
    return f"{SNAPSHOTS}/{study}.json"


def probe(nonce: str) -> str:
    return f".probe-{nonce}"
