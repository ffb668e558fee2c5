# %% one-epoch verdict=failed
model = keras.Sequential([keras.Input((4,)), layers.Dense(3, "softmax")])
model.compile("sgd", "categorical_crossentropy")
model.fit(x, y, verbose=0)

# %% scales-twice verdict=failed finding=input-scaling
inside = layers.Normalization(mean=table[:, :-1].mean(0), variance=table[:, :-1].var(0))
model = keras.Sequential([keras.Input((4,)), inside, reference])

# %% one-output verdict=invalid
model = keras.Sequential([keras.Input((4,)), layers.Dense(1)])

# %% class-order verdict=failed finding=class-order
model = keras.models.clone_model(reference)
*earlier, kernel, bias = reference.get_weights()
model.set_weights([*earlier, kernel[:, ::-1], bias[::-1]])

# %% untrained verdict=failed finding=untrained
model = keras.models.clone_model(reference)
