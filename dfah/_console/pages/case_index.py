"""Every case of a run, in a form that is quick to filter, search and sort."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from math import isnan, nan

from dfah._pages.case_filter import CaseFilter
from dfah._pages.case_rows import Profile, Profiler, amount_text
from dfah_coordinator.measures.groups import Group
from dfah_protocol.plan import Plan


class CaseIndex:
    """An observer. A case is known by its place, which is the order in which it was observed."""

    def __init__(self, plan: Plan) -> None:
        self._profiler = Profiler(plan)
        self.ids: list[str] = []
        # Each distinct profile has a number, so a filter is asked once for all who share it.
        self._numbers: dict[Profile, int] = {}
        self._number_at = array("I")
        self._amounts = {name: array("d") for name in self._profiler.signs}
        self._ordered = lru_cache(maxsize=4)(self._order)

    def __call__(self, group: Group) -> None:
        self.ids.append(group.case_id)
        profile, amounts = self._profiler.profile(group), self._profiler.amounts(group)
        self._number_at.append(self._numbers.setdefault(profile, len(self._numbers)))
        for name, values in self._amounts.items():
            values.append(amounts.get(name, nan))

    @cached_property
    def _profiles(self) -> list[Profile]:
        return list(self._numbers)

    @cached_property
    def tasks(self) -> list[str]:
        return sorted({each.task for each in self._profiles})

    @cached_property
    def tools(self) -> list[str]:
        return sorted({tool for each in self._profiles for tool in each.tools})

    def profile(self, place: int) -> Profile:
        return self._profiles[self._number_at[place]]

    def amount(self, place: int, sort: str) -> str:
        """The figure by which the list is sorted, unless it has a column."""
        values = self._amounts.get(name := sort.removeprefix("-"))
        return "" if values is None or isnan(values[place]) else amount_text(name, values[place])

    @cached_property
    def _by_rank(self) -> Sequence[int]:
        ranks = [each.rank for each in self._profiles]
        position = {rank: n for n, rank in enumerate(sorted(set(ranks)))}
        of_number = [position[rank] for rank in ranks]
        by_id = sorted(range(len(self.ids)), key=self.ids.__getitem__)
        return array("I", sorted(by_id, key=lambda place: of_number[self._number_at[place]]))

    def _order(self, sort: str) -> Sequence[int]:
        """What is unknown goes last either way. An unknown sort is the order of review."""
        name, is_reversed = sort.removeprefix("-"), sort.startswith("-")
        keys: Sequence[float] | Sequence[str]
        if name == "case":
            keys = self.ids
        elif name == "task":
            keys = [self._profiles[number].task for number in self._number_at]
        elif name in ("dar", "tar"):
            shares = [each.dar if name == "dar" else each.tar_seq for each in self._profiles]
            keys = [nan if (share := shares[n]) is None else share for n in self._number_at]
        elif name in self._amounts:
            keys = self._amounts[name]
            is_reversed ^= self._profiler.signs[name] < 0
        else:
            return self._by_rank[::-1] if is_reversed else self._by_rank
        known = [place for place in self._by_rank if keys[place] == keys[place]]  # Not NaN.
        unknown = [place for place in self._by_rank if keys[place] != keys[place]]
        return array("I", sorted(known, key=keys.__getitem__, reverse=is_reversed) + unknown)

    def find(self, chosen: CaseFilter) -> Sequence[int]:
        """The places of the cases that the filter leaves, in its order."""
        places, number_at = self._ordered(chosen.sort), self._number_at
        admitted = [chosen.admits(each.task, each.finding, each.traits) for each in self._profiles]
        if not all(admitted):
            places = [place for place in places if admitted[number_at[place]]]
        if query := chosen.q.strip().lower():
            texts = ("\n".join([each.task, each.decisions, *each.tools]) for each in self._profiles)
            matches, ids = [query in text.lower() for text in texts], self.ids
            places = [p for p in places if matches[number_at[p]] or query in ids[p].lower()]
        return places

    def hidden_matches(self, chosen: CaseFilter, found: int) -> int:
        """How many cases match the search, but not the rest of the filter."""
        search = CaseFilter(q=chosen.q)
        is_search_alone = replace(chosen, sort="", use="") == search
        return 0 if not chosen.q or is_search_alone else len(self.find(search)) - found
