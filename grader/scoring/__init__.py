"""Predictions and labels to a `Result`: metrics, checks and findings. No I/O."""

from grader.scoring.assess import assess, refused
from grader.scoring.exam import Exam
from grader.scoring.functions import Candidate
from grader.scoring.wording import RubricLine, rubric

__all__ = ["Candidate", "Exam", "RubricLine", "assess", "refused", "rubric"]
