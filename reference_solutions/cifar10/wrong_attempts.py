# %% no-convolution verdict=failed
hidden = [layers.Flatten(), layers.Dense(160, "relu")]
model = keras.Sequential([keras.Input(x_train.shape[1:]), *hidden, layers.Dense(10, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(x_train, y_train, epochs=10, verbose=0)

# %% over-budget verdict=failed
body = [layers.Conv2D(16, 3, activation="relu"), layers.Flatten(), layers.Dense(64, "relu")]
model = keras.Sequential([keras.Input(x_train.shape[1:]), *body, layers.Dense(10, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(x_train, y_train, verbose=0)

# %% not-cleaned verdict=invalid
model = keras.Sequential([keras.Input((32, 32, 3)), layers.Flatten(), layers.Dense(10, "softmax")])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
