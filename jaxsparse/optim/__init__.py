"""An exact weight budget for any JAX model, as an optax transformation."""

from jaxsparse.optim.development import DevelopState, develop
from jaxsparse.optim.dilution import DiluteState, dilute
from jaxsparse.optim.patterns import Blocks, NOfM, Units
from jaxsparse.optim.results import Summary, kept_units, masks, shrink, summary, to_bcoo
from jaxsparse.optim.ties import TiedUnits

__all__ = [
    "Blocks",
    "DevelopState",
    "DiluteState",
    "NOfM",
    "Summary",
    "TiedUnits",
    "Units",
    "develop",
    "dilute",
    "kept_units",
    "masks",
    "shrink",
    "summary",
    "to_bcoo",
]
