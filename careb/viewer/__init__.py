"""The browser view and the one-file report: the same pages, over the same data."""
