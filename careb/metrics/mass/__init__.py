"""The structural priors of Ng et al. (arXiv 2605.07069), and graph-level metrics. docs/networks.md defines each."""
