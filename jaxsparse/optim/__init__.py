"""An exact weight budget for any JAX model, as an optax transformation."""

from jaxsparse.optim.dilution import DiluteState, dilute
from jaxsparse.optim.patterns import Blocks, NOfM, Units
from jaxsparse.optim.results import masks

__all__ = ["Blocks", "DiluteState", "NOfM", "Units", "dilute", "masks"]
