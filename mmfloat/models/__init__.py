"""Networks, assigners and losses. Importing this package registers them in `mmyolo.registry`."""

from mmfloat import upstream

upstream.prepare()

from mmfloat.models import detector  # noqa: E402, F401
from mmfloat.models.assigners import task_aligned  # noqa: E402, F401
from mmfloat.models.backbones import hsh as _hsh_backbone  # noqa: E402, F401
from mmfloat.models.heads import yolov8  # noqa: E402, F401
from mmfloat.models.layers import horblock, spd, ssam  # noqa: E402, F401
from mmfloat.models.losses import iou_losses, wiou  # noqa: E402, F401
from mmfloat.models.necks import hsh as _hsh_neck  # noqa: E402, F401
