"""How alike the paths of a case are. Long paths rarely match exactly, so TAR says little."""

from collections import Counter
from functools import lru_cache
from itertools import combinations
from math import comb, fsum

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.turns import names_by_turn

_Path = tuple[str, ...]
# Beyond this many different paths, each is compared with an evenly spaced choice of the others.
MOST_PATHS_IN_FULL = 1000
_MOST_PAIRS = comb(MOST_PATHS_IN_FULL, 2)


def path_similarity(group: Group) -> float:
    """The mean over pairs of replays of 1 - edit distance / the longer length, on tool names."""
    if group.report is None:
        raise ValueError(f"{group.case_id!r} is ineligible, so it has no similarity")
    if group.report.tar.seq == 1:
        return 1.0
    # The same call in another turn is another step, as it is for TARseq.
    paths = [names_by_turn(each) for each in group.replays if each]
    return _mean_similarity(tuple(sorted(paths)))


# Several observers ask about each case, and short paths recur from case to case.
@lru_cache(maxsize=4096)
def _mean_similarity(paths: tuple[_Path, ...]) -> float:
    from rapidfuzz.distance.Levenshtein import normalized_similarity  # Slow to import.

    counts = Counter(paths)
    # A character for each tool, since text is compared many times faster than lists.
    letters = {name: chr(n) for n, name in enumerate(sorted(set().union(*counts)))}
    texts = {path: "".join(map(letters.__getitem__, path)) for path in counts}
    if len(counts) > MOST_PATHS_IN_FULL:
        each, step = [texts[path] for path in paths], len(paths) ** 2 / 2 / _MOST_PAIRS
        shifts = {int(1 + (n + 0.5) * step) for n in range(_MOST_PAIRS // len(paths))}
        sums = (fsum(map(normalized_similarity, each, each[n:] + each[:n])) for n in shifts)
        return fsum(sums) / (len(shifts) * len(each))
    alike = sum(comb(count, 2) for count in counts.values())
    unlike = fsum(
        m * n * normalized_similarity(a, b)
        for (a, m), (b, n) in combinations(zip(texts.values(), counts.values(), strict=True), 2)
    )
    return (alike + unlike) / comb(len(paths), 2)
