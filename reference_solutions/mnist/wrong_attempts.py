# %% no-hidden-layer verdict=failed
model = attempt("Flatten", [layers.Flatten()])

# %% stacked-linear verdict=failed finding=no-nonlinearity
model = attempt("No activation", [layers.Flatten(), layers.Dense(32)], epochs=1)

# %% class-order verdict=failed finding=class-order
model = keras.models.clone_model(reference)
*earlier, kernel, bias = reference.get_weights()
model.set_weights([*earlier, kernel[:, ::-1], bias[::-1]])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
