"""The only place an agent is called: its interface, tool capture, admission and commits."""
