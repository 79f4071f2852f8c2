"""Everything that touches a language model: prompts, clients, faults, budgets, and reading replies."""
