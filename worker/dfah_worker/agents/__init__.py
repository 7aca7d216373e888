"""The interface of an agent, and one folder for each kind of agent."""
