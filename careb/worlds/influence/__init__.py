"""Opinion dynamics as S = (f, g, G) with rewiring h, after Ng et al. (arXiv 2605.07069)."""
