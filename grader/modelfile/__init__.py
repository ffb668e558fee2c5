"""Any Keras file, read as data into one checked `Network`. Nothing here imports Keras."""
