"""The work behind the commands that grade: it joins intake, workers, scoring and the gradebook."""
