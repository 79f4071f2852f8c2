"""The village of Ji et al., *Emergent Relational Order in LLM Agent Societies* (arXiv 2606.23764)."""
