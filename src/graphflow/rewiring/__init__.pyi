from .condition_c import toward_condition_c as toward_condition_c
from .neighbours import knn as knn
from .result import Rewiring as Rewiring
from .ricci import sdrf as sdrf
