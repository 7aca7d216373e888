"""Exit codes that several commands share."""

EXIT_USAGE = 2
EXIT_NO_USABLE_GROUP = 3
EXIT_INTERRUPTED = 130
