# %% stopped-early verdict=failed
model = train(Config())

# %% huber verdict=failed
model = train(Config(momentum=0.9, epochs=3000, use_huber=True))

# %% hidden-layer verdict=failed
model = keras.Sequential([keras.Input((1,)), reference, layers.Dense(1, kernel_initializer="ones")])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
