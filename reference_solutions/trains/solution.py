# %% dense
for widths in ([32], [64, 32], [128, 64]):
    hidden = [layers.Dense(width, activation="relu") for width in widths]
    output = layers.Dense(4, activation="softmax")
    model = keras.Sequential([keras.Input(x.shape[1:]), layers.Flatten(), *hidden, output])
    model.compile(keras.optimizers.Adam(3e-4), "categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(x, y, validation_data=(x_v, y_v), epochs=20, verbose=0)
    log = record(f"Flatten, {widths}, 4", model, history)
plot_history(history)
log

# %% final
model = keras.Sequential(
    [
        keras.Input(x.shape[1:]),
        layers.Conv2D(12, 4, strides=2, activation="relu"),
        layers.BatchNormalization(momentum=0.9),
        layers.Conv2D(16, 3, activation="relu"),
        layers.MaxPooling2D((7, 2)),
        layers.BatchNormalization(momentum=0.9),
        layers.Conv2D(24, (1, 7), activation="relu"),  # About as wide as a wagon.
        layers.GlobalMaxPooling2D(),
        layers.Dense(4, activation="softmax"),
    ]
)
rate = keras.optimizers.schedules.CosineDecay(0.01, 15 * len(x) / 32)
model.compile(keras.optimizers.Adam(rate), "categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x, y, validation_data=(x_v, y_v), epochs=15, verbose=0)
record("Conv 12, 16, 24, global maximum, 4", model, history)


# %% view
def view(n):
    show([practice[n]], [f"{n}: {lab.classes[predictions[n]]}"], columns=2)


view(0)
view(1)
