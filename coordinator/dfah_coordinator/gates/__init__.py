"""Verdicts on runs: gate policies, their records, and the preflight of an agent."""
