"""Exit codes that several commands share."""

EXIT_INTERRUPTED = 130


EXIT_NO_USABLE_GROUP = 3
