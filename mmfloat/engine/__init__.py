"""Training and scoring runs. Importing this package registers every mmfloat component in `mmyolo.registry`."""

import mmfloat.models  # first, since it makes MMYOLO importable

# isort: split
import mmfloat.datasets.adaptive_crops
import mmfloat.datasets.dataset
import mmfloat.datasets.sampling
import mmfloat.engine.runner
import mmfloat.evaluation.metric  # noqa: F401
