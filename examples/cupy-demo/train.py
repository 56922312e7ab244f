"""Trains a two-layer network with CuPy. One of its lines is slow, and one waits."""

import cupy

BATCH, FEATURES, HIDDEN = 512, 256, 512


class Model:
    def __init__(self):
        self.first = cupy.full((FEATURES, HIDDEN), 0.01, "f")
        self.second = cupy.full((HIDDEN, FEATURES), 0.01, "f")

    def forward(self, batch):
        hidden = cupy.maximum(batch @ self.first, 0)
        return hidden, hidden @ self.second

    def backward(self, batch, hidden, error):
        slope = (error @ self.second.T) * (hidden > 0)
        self.second -= 0.01 * (hidden.T @ error)
        self.first -= 0.01 * (batch.T @ slope)


def slow_metric(output):
    return cupy.abs(output[:64, None, :] - output[None, :64, :]).mean()


def train(steps):
    model = Model()
    batch = cupy.ones((BATCH, FEATURES), "f")
    for _ in range(steps):
        hidden, output = model.forward(batch)
        model.backward(batch, hidden, output - batch)
        metric = slow_metric(output)
        print(metric.item(), end="\r")


train(20)
