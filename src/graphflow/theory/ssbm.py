"""What the parameters of a symmetric stochastic block model decide."""

import math

import numpy as np
import scipy.special
import scipy.stats

from graphflow.checks import require_between, require_whole


def recovery_margin(num_nodes: int, num_classes: int, p: float, q: float) -> float:
    """|√a − √b| − √C, for p = a ln N / N and q = b ln N / N.

    As N grows, the classes can be recovered exactly if this is positive, and cannot if
    it is negative.

    >>> round(recovery_margin(1000, 2, 0.025, 0.0017), 4)
    -0.0079
    """
    require_whole(2, num_nodes=num_nodes, num_classes=num_classes)
    require_between(0, 1, p=p, q=q)
    unit = math.log(num_nodes) / num_nodes
    return abs(math.sqrt(p / unit) - math.sqrt(q / unit)) - math.sqrt(num_classes)


def log10_condition_c_bound(num_nodes: int, num_classes: int, q: float) -> float:
    """Theorem 3.2: log₁₀ of (Σ_t Binomial(t; n, q)ⁿ)^(C(C−1)/2), with n = N / C.

    That bounds the chance that all nodes of a class have equal *numbers* of neighbours
    in each other class. Condition C asks only for equal fractions, and can be likelier.

    >>> round(log10_condition_c_bound(1000, 2, 0.0017), 2)
    -184.73
    """
    require_whole(1, num_nodes=num_nodes, num_classes=num_classes)
    require_between(0, 1, q=q)
    n, rest = divmod(num_nodes, num_classes)
    if rest:
        raise ValueError(f"{num_nodes} nodes do not make {num_classes} equal classes.")
    one_pair = scipy.special.logsumexp(
        n * scipy.stats.binom.logpmf(np.arange(n + 1), n, q)
    )
    return math.comb(num_classes, 2) * float(one_pair) / math.log(10)


def contrast(p: float, q: float) -> float:
    """β₁: the factor by which a neighbour mean scales the gap between two classes."""
    require_between(0, 1, p=p, q=q)
    if p == q == 0:
        raise ValueError("With p = q = 0 no node has a neighbour.")
    return (p - q) / (p + q)
