# %% shallow verdict=failed
model = keras.Sequential([keras.Input((1,)), layers.Dense(8, "relu"), layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.05, momentum=0.9), "mse")
model.fit(xs, ys, epochs=20, batch_size=16, verbose=0)

# %% scales-twice verdict=failed finding=input-scaling
model = keras.Sequential([keras.Input((1,)), layers.Rescaling(1 / float(days.max())), reference])

# %% diverged verdict=invalid
model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.05, momentum=0.9), "mse")
model.fit(days, cases, epochs=5, batch_size=16, verbose=0)

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
