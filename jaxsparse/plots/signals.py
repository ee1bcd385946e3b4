"""Checks of a dynamic model. Signals are (T,) or (T, channels), and rows of NaN mark gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxsparse.core.correlation import correlations
from jaxsparse.models.lags import channel_names
from jaxsparse.plots.canvas import BLUE, GREY, ORANGE, canvas, labels, new_figure


def simulation(measured: Any, simulated: Any, names: Sequence[str] | None = None) -> Figure:
    """Each output as measured and as simulated, above their difference.

    Args:
        measured: the recorded outputs, or None if there are none.
        simulated: the model's outputs.
        names: a name for each output.
    """
    simulated = _channels(simulated)
    measured = None if measured is None else _channels(measured)
    if measured is not None and measured.shape != simulated.shape:
        raise ValueError(f"measured has the shape {measured.shape}, but simulated has {simulated.shape}")
    titles = _titles(names, simulated, "y")
    heights = ([2.4] if measured is None else [2.4, 1.0]) * len(titles)
    figure = new_figure(9, 0.6 + sum(heights))
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    for channel, axes in enumerate(panels.reshape(len(titles), -1)):
        if measured is not None:
            axes[0].plot(measured[:, channel], color=GREY, linewidth=1.8, label="measured")
            axes[1].plot(measured[:, channel] - simulated[:, channel], color=ORANGE, linewidth=0.8)
            axes[1].set_ylabel("error")
        axes[0].plot(simulated[:, channel], color=BLUE, linewidth=0.9, label="simulated")
        axes[0].set_ylabel(titles[channel])
    for ax in panels.flat:
        canvas(ax)
        ax.grid(alpha=0.25)
        ax.margins(x=0)
    panels[0, 0].legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    panels[-1, 0].set_xlabel("sample")
    figure.align_ylabels()
    return figure


def residual_correlations(
    u: Any,
    residuals: Any,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    lags: int = 25,
) -> Figure:
    """The correlation of each output's residuals with their own past, and with each input.

    The residuals of a model that has missed nothing stay in the grey 95% band. A peak at a positive lag k
    says that the input k samples earlier explains what the model does not.

    Args:
        u: the inputs; there may be no channel.
        residuals: measured minus predicted outputs.
        input_names: a name for each input.
        output_names: a name for each output.
        lags: the largest lag shown.
    """
    u, residuals = _channels(u), _channels(residuals)
    if len(u) != len(residuals):
        raise ValueError(f"u has {len(u)} samples, but the residuals have {len(residuals)}")
    inputs, outputs = _titles(input_names, u, "u"), _titles(output_names, residuals, "y")
    lags = min(lags, len(residuals) - 1)
    figure = new_figure(max(3.4 * len(outputs), 6.4), 0.5 + 1.8 * (1 + len(inputs)))
    panels = figure.subplots(1 + len(inputs), len(outputs), squeeze=False)
    for axes, output, residual in zip(panels.T, outputs, residuals.T, strict=True):
        _draw_correlation(axes[0], residual, residual, range(1, lags + 1))
        axes[0].set_title(f"residual of {output} with itself", fontsize="medium")
        for ax, name, signal in zip(axes[1:], inputs, u.T, strict=True):
            _draw_correlation(ax, residual, signal, range(-lags, lags + 1))
            ax.set_title(f"with {name}", fontsize="medium")
        axes[-1].set_xlabel("lag")
    figure.supylabel("correlation", fontsize="medium")
    return figure


def _channels(signal: Any) -> np.ndarray:
    values = np.asarray(signal, float)
    if values.ndim not in (1, 2):
        raise ValueError(f"a signal must be (samples,) or (samples, channels), not {values.shape}")
    return values[:, None] if values.ndim == 1 else values


def _titles(names: Sequence[str] | None, signal: np.ndarray, stem: str) -> list[str]:
    return labels(channel_names(stem, signal.shape[1]) if names is None else names, signal.shape[1])


def _draw_correlation(ax: Axes, residual: np.ndarray, signal: np.ndarray, lags: range) -> None:
    known = np.isfinite(residual) & np.isfinite(signal)
    correlation = correlations(residual, signal, lags)
    bound = 1.96 / np.sqrt(max(known.sum(), 1))
    canvas(ax)
    ax.axhspan(-bound, bound, color=GREY, alpha=0.25, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.vlines(lags, 0, correlation, color=BLUE, linewidth=1)
    ax.plot(lags, correlation, "o", color=BLUE, markersize=3)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
