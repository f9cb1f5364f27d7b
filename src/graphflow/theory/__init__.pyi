from .condition import condition_c_distance as condition_c_distance
from .condition import neighbour_fractions as neighbour_fractions
from .condition import satisfies_condition_c as satisfies_condition_c
from .smoothing import decay_rate as decay_rate
from .smoothing import verdict as verdict
