"""Both papers, remade from sweeps over seeds: `python -m experiments.papers`."""
