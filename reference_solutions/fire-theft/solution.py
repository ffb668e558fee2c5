# %% losses
def mse(y, predicted):
    return tf.reduce_mean(tf.square(predicted - y))


def huber(y, predicted, delta):
    size = tf.abs(predicted - y)
    return tf.reduce_mean(tf.where(size <= delta, tf.square(size) / 2, delta * (size - delta / 2)))


# %% step
def train_step(model, optimizer, loss_function):
    with tf.GradientTape() as tape:
        loss = loss_function(y, model(x))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return loss


# %% r-squared
def r_squared(model):
    return 1 - float(mse(y, model(x))) / y.var()


# Not finished: b has hardly left zero.
print(r_squared(train(Config())), np.polyfit(x[:, 0], y[:, 0], 1))

# %% compare
# The outlier pulls the MSE line harder. R² rises as MSE falls, so the MSE line has the highest.
plt.plot(x, y, ".")
for name in ("mse", "huber"):
    config = Config(momentum=0.9, epochs=3000, use_huber=name == "huber", log_path=f"logs/{name}")
    fitted = train(config)
    ends = np.array([[x.min()], [x.max()]])
    plt.plot(ends, fitted(ends), label=f"{name}: R² = {r_squared(fitted):.3f}")
plt.legend()
plt.show()

# %% final
model = train(Config(momentum=0.9, epochs=1500, log_path="logs/final"))
