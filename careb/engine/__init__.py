"""Executes a scenario: the agent graph, the orchestrator, and the journal of model calls."""
