"""An exact weight budget for any JAX model, as an optax transformation."""

from jaxsparse.optim.development import DevelopState, develop
from jaxsparse.optim.dilution import DiluteState, dilute
from jaxsparse.optim.patterns import Blocks, NOfM, Units
from jaxsparse.optim.results import Summary, masks, summary, to_bcoo

__all__ = [
    "Blocks",
    "DevelopState",
    "DiluteState",
    "NOfM",
    "Summary",
    "Units",
    "develop",
    "dilute",
    "masks",
    "summary",
    "to_bcoo",
]
