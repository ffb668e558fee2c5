# %% linear
# A straight line: wx + b is all that one linear neuron can compute.
model = keras.Sequential([keras.Input((1,)), layers.Dense(1, activation="linear")])
train(model)

# %% hidden-linear
# No better: a line of a line is still a line.
model = keras.Sequential([keras.Input((1,)), layers.Dense(1), layers.Dense(1)])
train(model)

# %% one-sigmoid
# One S can fall or rise, but not both.
model = keras.Sequential(
    [keras.Input((1,)), layers.Dense(1, activation="sigmoid"), layers.Dense(1)]
)
train(model)

# %% two-sigmoids
# Enough in principle, but now and then both neurons settle on the same slope.
model = keras.Sequential(
    [keras.Input((1,)), layers.Dense(2, activation="sigmoid"), layers.Dense(1)]
)
train(model)

# %% four-sigmoids
model = keras.Sequential(
    [keras.Input((1,)), layers.Dense(4, activation="sigmoid"), layers.Dense(1)]
)
train(model)

# %% save-and-load
model.save("kept.keras")
new_model = keras.models.load_model("kept.keras")
assert np.allclose(model(xs), new_model(xs))
