"""Pictures of sweeps, runs, models and simulations.

Each function returns a matplotlib `Figure`. None needs a display or touches pyplot's state; pass `ax=` to
draw into a figure of your own.
"""

from jaxsparse.plots.canvas import save
from jaxsparse.plots.columns import calibration, effects
from jaxsparse.plots.drawing import network
from jaxsparse.plots.histories import gates, learning_curve
from jaxsparse.plots.responses import bode, step_response
from jaxsparse.plots.signals import residual_correlations, simulation
from jaxsparse.plots.sweeps import error_against, error_against_budget, selection_frequency

__all__ = [
    "bode",
    "calibration",
    "effects",
    "error_against",
    "error_against_budget",
    "gates",
    "learning_curve",
    "network",
    "residual_correlations",
    "save",
    "selection_frequency",
    "simulation",
    "step_response",
]
