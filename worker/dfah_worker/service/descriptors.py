"""Keeps file descriptors aside, so that results can be stored after an agent leaks the rest."""

import errno
import os

_SPARE = 16


class SpareDescriptors:
    def __init__(self) -> None:
        self._held: list[int] = []
        self._is_short = False

    def check(self) -> bool:
        """Whether the process has enough. While it has not, the spare ones are free for use."""
        # After a shortage it takes a margin to go on, so that the answer does not keep changing.
        wanted = 2 * _SPARE if self._is_short else _SPARE + 1
        try:
            while len(self._held) < wanted:
                self._held.append(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            self._is_short = error.errno in (errno.EMFILE, errno.ENFILE)
            self.release()
        else:
            self._is_short = False
            self.release(keep=_SPARE)
        return not self._is_short

    def release(self, keep: int = 0) -> None:
        while len(self._held) > keep:
            os.close(self._held.pop())
