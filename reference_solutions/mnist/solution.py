# %% architecture
for widths in ([32], [128], [128, 64]):
    hidden = [layers.Dense(width, activation="relu") for width in widths]
    attempt(f"Dense {widths}", [layers.Flatten(), *hidden])

# %% settings
for rate in (0.003, 0.003, 0.03):
    body = [layers.Flatten(), layers.Dense(128, activation="relu")]
    attempt(f"Dense [128], rate {rate}", body, learning_rate=rate)

# %% final
body = [
    layers.Reshape((28, 28, 1)),
    layers.Conv2D(16, 5, strides=2, activation="relu"),
    layers.Conv2D(32, 3, strides=2, activation="relu"),
    layers.Flatten(),
    layers.Dense(64, activation="relu"),
]
rate = keras.optimizers.schedules.CosineDecay(0.005, 4 * len(x_train) / 64)
model = attempt("Conv 16, 32, Dense 64", body, epochs=4, batch_size=64, learning_rate=rate)
