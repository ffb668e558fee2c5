# %% no-hidden-layer verdict=failed
model = keras.Sequential([keras.Input(x.shape[1:]), layers.Flatten(), layers.Dense(4, "softmax")])
model.compile("adam", "categorical_crossentropy")
model.fit(x, y, epochs=10, verbose=0)

# %% rescales-inside verdict=passed finding=input-scaling
model = keras.Sequential([keras.Input(x.shape[1:]), layers.Rescaling(1 / 127.5, -1), reference])

# %% three-classes verdict=invalid
model = keras.Sequential([keras.Input(x.shape[1:]), layers.Flatten(), layers.Dense(3, "softmax")])

# %% lambda verdict=review
model = keras.Sequential([keras.Input(x.shape[1:]), layers.Lambda(lambda x: x * 1), reference])

# %% class-order verdict=failed finding=class-order
model = keras.models.clone_model(reference)
*earlier, kernel, bias = reference.get_weights()
model.set_weights([*earlier, kernel[:, ::-1], bias[::-1]])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
