"""Auto-graded Keras assignments."""
