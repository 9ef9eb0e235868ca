"""The one place where OpenVINO is imported, because its telemetry must be off before that."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov
import openvino.opset13 as op

__all__ = ["op", "ov"]
