"""Importing OpenCV."""

import importlib
from typing import Any

from mmfloat.errors import UserError


def import_opencv() -> Any:
    """mmengine requires the desktop build of OpenCV, whose system libraries a bare server lacks."""
    try:
        return importlib.import_module("cv2")
    except ImportError as error:
        if ".so" not in str(error):
            raise
        raise UserError(
            f"OpenCV cannot load a system library ({error}). On Debian or Ubuntu run "
            "'apt-get install libgl1 libglib2.0-0'; without root, run "
            "'pip uninstall -y opencv-python && pip install opencv-python-headless'."
        ) from error
