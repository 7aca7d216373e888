"""Tells an agent's own tool loops from those of its sub-agents, and puts them in a steady order."""

from dataclasses import dataclass, field

from dfah_tracing.exchanges.following import Round


@dataclass(eq=False)
class _Loop:
    """Rounds of which each tells the model the results of an earlier one's calls."""

    rounds: list[Round] = field(default_factory=list)

    @property
    def started_ns(self) -> int:
        return self.rounds[0].exchange.started_ns

    @property
    def ended_ns(self) -> int:
        return max(each.exchange.ended_ns for each in self.rounds)

    @property
    def has_calls(self) -> bool:
        return any(each.steps for each in self.rounds)

    @property
    def opening(self) -> str:
        return ascii((self.rounds[0].exchange.request.question, self.names))

    @property
    def names(self) -> list[str]:
        return [step.request.name for each in self.rounds for step in each.steps]

    def hosts(self, other: "_Loop") -> bool:
        """Whether all of the other loop ran while this one waited for its tools."""
        return other is not self and any(
            each.follows is not None
            and each.follows.exchange.ended_ns <= other.started_ns
            and other.ended_ns <= each.exchange.started_ns
            for each in self.rounds
        )


def own_rounds(rounds: list[Round]) -> tuple[list[Round], bool]:
    """The rounds that no tool made, and whether it is in doubt which those are.

    Loops that run side by side are put one after another, in the order of their first requests'
    content. By the clock, their order would differ between replays that did the same.
    """
    loop_of: dict[Round | None, _Loop] = {}
    for each in rounds:
        loop_of[each] = loop_of.get(each.follows) or _Loop()
        loop_of[each].rounds.append(each)
    loops = list(dict.fromkeys(loop_of.values()))
    longer = [loop for loop in loops if len(loop.rounds) > 1]
    nested = dict.fromkeys(loop for loop in loops if any(each.hosts(loop) for each in longer))
    for each in (each for loop in nested for each in loop.rounds):
        each.is_nested = True
    own = [loop for loop in loops if loop not in nested]
    groups = _side_by_side([loop for loop in own if loop.has_calls])
    # A loop that seems to be a tool's may as well be the next step of the loop beside that one.
    is_tangled = any(
        host.hosts(loop)
        for group in groups
        if len(group) > 1
        for host in group
        for loop in nested
        if loop.has_calls
    )
    ordered = [loop for loop in own if not loop.has_calls]
    for group in groups:
        ordered += sorted(group, key=lambda loop: loop.opening) if len(group) > 1 else group
    return [each for loop in ordered for each in loop.rounds], is_tangled


def _side_by_side(loops: list[_Loop]) -> list[list[_Loop]]:
    groups: list[list[_Loop]] = []
    until_ns = 0
    for loop in loops:
        if not groups or loop.started_ns >= until_ns:
            groups.append([])
        groups[-1].append(loop)
        until_ns = max(until_ns, loop.ended_ns)
    return groups
