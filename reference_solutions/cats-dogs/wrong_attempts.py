# %% no-convolution verdict=failed
hidden = [layers.Flatten(), layers.Dense(32, "relu")]
model = keras.Sequential([keras.Input((64, 64, 3)), *hidden, layers.Dense(1, "sigmoid")])
model.compile("adam", "binary_crossentropy")
model.fit(x_train, y_train, epochs=10, verbose=0)

# %% rescales-inside verdict=passed finding=input-scaling
model = keras.Sequential([keras.Input(x_train.shape[1:]), layers.Rescaling(1 / 255), reference])

# %% class-order verdict=failed finding=class-order
model = keras.models.clone_model(reference)
*earlier, kernel, bias = reference.get_weights()
model.set_weights([*earlier, -kernel, -bias])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
