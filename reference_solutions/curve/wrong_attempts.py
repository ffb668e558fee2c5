# %% one-hidden-neuron verdict=failed
model = keras.Sequential([keras.Input((1,)), layers.Dense(1, "sigmoid"), layers.Dense(1)])
train(model, epochs=40)

# %% sigmoid-output verdict=failed finding=output-activation
model = keras.Sequential([keras.Input((1,)), layers.Dense(1, "sigmoid")])
train(model, epochs=20)

# %% stacked-linear verdict=failed finding=no-nonlinearity
model = keras.Sequential([keras.Input((1,)), layers.Dense(1), layers.Dense(1)])
train(model, epochs=20)

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
