# %% scaling
# Yes: a validation flower can be larger or smaller than any in the training rows.
low, high = raw_train.min(axis=0), raw_train.max(axis=0)
print(np.allclose((raw_train - low) / (high - low), x_train))
print(np.allclose((raw_validation - low) / (high - low), x_validation))

# %% network
model = keras.Sequential(
    [
        keras.Input((4,)),
        layers.Dense(20, activation="relu"),  # (4 + 1) * 20 = 100
        layers.Dense(20, activation="relu"),  # (20 + 1) * 20 = 420
        layers.Dropout(0.5),
        layers.Dense(3, activation="softmax"),  # (20 + 1) * 3 = 63
    ]
)
model.summary()

# %% training
# Training accuracy is measured with dropout on, and validation accuracy with it off.
model.compile(keras.optimizers.Adam(0.02), "categorical_crossentropy", metrics=["accuracy"])
validation = x_validation, y_validation
history = model.fit(
    x_train, y_train, validation_data=validation, epochs=80, batch_size=64, verbose=0
)
plot_history(history)
print(history.history["val_accuracy"][-1])

# %% loading
rebuilt = keras.models.model_from_json(Path("copies/layers.json").read_text())
rebuilt.load_weights("copies/only.weights.h5")
whole = [keras.models.load_model(f"copies/whole.{end}", compile=False) for end in ("keras", "h5")]
for copy in (*whole, rebuilt):
    assert np.allclose(copy(x_validation), model(x_validation))
