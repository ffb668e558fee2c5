# %% five-epochs verdict=failed
model = keras.models.clone_model(reference)
model.compile("adam", "mse")
model.fit(x_train, y_train, epochs=5, batch_size=64, verbose=0)

# %% no-dropout verdict=failed
kept = [layer for layer in reference.layers if not isinstance(layer, layers.Dropout)]
model = keras.Sequential([keras.Input((4,)), *kept])

# %% scales-twice verdict=failed finding=input-scaling
inside = layers.Normalization(mean=raw_train.min(0), variance=np.ptp(raw_train, axis=0) ** 2)
model = keras.Sequential([keras.Input((4,)), inside, reference])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
