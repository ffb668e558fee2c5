"""The work behind the commands that grade: it joins intake, workers, scoring and the gradebook.

`check.py` tells the story of one run. `regrade.py` finds the files that need grading, `grade.py`
grades one, `attempts.py` decides which of a student's files counts, `standings.py` gives the class
its marks, and `publish.py` writes the reports. `edits.py` holds what an instructor changes
afterwards.
"""
