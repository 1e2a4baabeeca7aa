"""Row-weighting local search over integers and reals as they are, with jump moves and ejection chains."""
