"""One analysis for simulated runs and real logs."""
