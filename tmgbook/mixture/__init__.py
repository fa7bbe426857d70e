"""Frey and Jojic (1999): transformed mixtures of Gaussians. Start reading at `em`.

The default's initialisation and model selection are in `search`, which EM does not import.
"""

from tmgbook.mixture.chain import with_chain
from tmgbook.mixture.em import Step, e_step, em_steps, m_step, random_start, statistics
from tmgbook.mixture.model import Data, Parameters, Prior, Statistics, prepare

__all__ = [
    "Data",
    "Parameters",
    "Prior",
    "Statistics",
    "Step",
    "e_step",
    "em_steps",
    "m_step",
    "prepare",
    "random_start",
    "statistics",
    "with_chain",
]
