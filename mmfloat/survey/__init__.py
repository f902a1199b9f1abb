"""From a flight's photos to a map and counts of litter: `run_survey`."""

from mmfloat.survey.run import run_survey

__all__ = ["run_survey"]
