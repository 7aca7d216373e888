"""The worker service: pulls tickets, admits and claims them, and commits the results."""
