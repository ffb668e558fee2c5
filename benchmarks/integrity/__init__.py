"""How well copies, and training on the test set, are told from honest work."""
