"""Large patterns take a tenth of a second to compile, and most processes never read a number."""

import re
from dataclasses import dataclass
from functools import cached_property


@dataclass
class LazyPattern:
    source: str
    flags: int

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.source, self.flags)
