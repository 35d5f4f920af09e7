"""Loops whose passes and updates are not one to one. The argument names one."""

import sys
import threading

import torch
from parts import classifier, cross_entropy, finish, loader
from torch import nn

model, losses = classifier(), []
optimizer = torch.optim.SGD([{"params": model[0].parameters()}, {"params": model[3].parameters()}])


def update():
    optimizer.step()
    optimizer.zero_grad()


def plain(inputs, labels, finish_step=update):
    loss = cross_entropy(model(inputs), labels)
    loss.backward()
    finish_step()
    return loss.item()


def in_chunks(inputs, labels):
    hidden = model[:3](inputs)
    cut, total = hidden.detach().requires_grad_(), 0
    for some, wanted in zip(cut.chunk(4), labels.chunk(4), strict=True):
        part = cross_entropy(model[3](some), wanted, reduction="sum") / len(labels)
        part.backward()
        total += part.item()
    hidden.backward(cut.grad)
    update()
    return total


def through_the_engine(inputs, labels):
    loss = cross_entropy(model(inputs), labels)
    engine = torch.autograd.Variable._execution_engine
    engine.run_backward(
        tensors=(loss,), grad_tensors=(torch.ones(()),), keep_graph=False, create_graph=False,
        inputs=(), allow_unreachable=True, accumulate_grad=True,
    )  # fmt: skip
    update()
    return loss.item()


def moving_gradients(inputs, labels):
    sums, total = {}, 0
    for some, wanted in zip(inputs.chunk(2), labels.chunk(2), strict=True):
        total += plain(some, wanted, lambda: None) / 2
        for weight in model.parameters():
            sums[weight], weight.grad = sums.get(weight, 0) + weight.grad, None
    for weight, gradient in sums.items():
        weight.grad = gradient
    update()
    return total


def group_by_group(inputs, labels):
    def update_each():
        groups = optimizer.param_groups
        for group in groups:
            optimizer.param_groups = [group]
            update()
        optimizer.param_groups = groups

    return plain(inputs, labels, update_each)


def times_a_power_of_two(inputs, labels):
    loss = cross_entropy(model(inputs), labels) * 128
    loss.backward()
    update()
    return loss.item()


def skipping(inputs, labels):
    loss = cross_entropy(model(inputs), labels)
    if len(losses) == 5 and skips:
        return skips.pop()
    loss.backward()
    update()
    return loss.item()


def on_threads(inputs, labels):
    results = []
    thread = threading.Thread(target=lambda: results.append(plain(inputs, labels)))
    thread.start()
    thread.join()
    return results[0]


layers, skips = [nn.Linear(8, 8) for _ in range(12)], [None, None]


def layer_by_layer(inputs, labels):
    for layer in layers:
        inputs = layer(inputs)
    return plain(inputs, labels)


for batch in loader():
    if (result := globals()[sys.argv[1]](*batch)) is not None:
        losses.append(result)
finish(model, losses=losses, samples=8 * len(losses))
