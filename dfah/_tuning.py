"""Settings for processes that are ours. A user's own program is left as it is."""

import gc


def tune_process() -> None:
    # At the default of 700, the collector walks every open episode and every case again and again.
    gc.set_threshold(20_000, 20, 20)
