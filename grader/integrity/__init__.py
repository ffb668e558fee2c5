"""Evidence for a person to judge. It never changes a grade, and no student sees it."""
