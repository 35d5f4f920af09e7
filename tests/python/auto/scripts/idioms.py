"""A training loop put together from the idioms that the arguments name. It prints all that a hook
could have changed."""

import collections.abc
import contextlib
import copy
import inspect
import io
import itertools
import pickle
import random
import signal
import sys
import threading
import warnings
import weakref

import torch
from parts import cross_entropy, finish
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

STEPS = 8


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.1))
        self.head = nn.Linear(8, 4)

    def forward(self, inputs):
        return self.head(self.body(inputs).relu())


class Models:
    def plain():
        return Net()

    def scripted():
        return torch.jit.script(Net())

    def compiled_in_place():
        model = Net()
        model.compile(backend="eager")
        return model

    def compiled():
        return torch.compile(Net(), backend="eager")

    def lazy():
        return nn.Sequential(nn.LazyLinear(8), nn.Linear(8, 4))

    def parametrized():
        return nn.utils.parametrizations.spectral_norm(nn.Linear(8, 4))

    def unhashable():
        return type("Equal", (Net,), {"__eq__": lambda *_: True, "__hash__": lambda _: 0})()

    def with_own_call():
        class Counting(Net):
            def __call__(self, *arguments, **options):
                print("called")
                return super().__call__(*arguments, **options)

        return Counting()

    def with_odd_keywords():
        class Odd(Net):
            def forward(model, inputs, self_=None, module=None, input_ids=None, args=None):
                return super().forward(inputs)

        model = Odd()
        model(torch.ones(2, 8), module="a", input_ids="b", args=1)
        return model


class Loaders:
    def shuffled(data):
        return DataLoader(data, 4, shuffle=True)

    def generator(data):
        return (batch for batch in DataLoader(data, 4))

    def lazy_mapping(data):
        class Lazy(collections.abc.Mapping):
            def __len__(self):
                return 2

            def __iter__(self):
                return iter((0, 1))

            def __getitem__(self, key):
                return {0: torch.randn(4, 8), 1: torch.randint(4, (4,))}[key]

        return DataLoader(data, 4, collate_fn=lambda _: Lazy())

    def lazy_dict(data):
        class Lazy(dict):
            def __getitem__(self, key):
                return super().__getitem__(key) + (0 if key else torch.randn(1))

            def __getattr__(self, name):
                print("asked for", name)
                raise AttributeError(name)

        return DataLoader(data, 4, collate_fn=lambda _: Lazy(enumerate(data[:4])))

    def prefetched_on_a_thread(data):
        batches = []
        thread = threading.Thread(target=lambda: batches.extend(DataLoader(data, 4)))
        thread.start()
        thread.join()
        return batches


class Passes:
    def plain(model, inputs, labels):
        cross_entropy(model(inputs), labels).backward()

    def accumulated(model, inputs, labels):
        for some, wanted in zip(inputs.chunk(2), labels.chunk(2), strict=True):
            (cross_entropy(model(some), wanted) / 2).backward()

    def checkpointed(model, inputs, labels):
        def loss_of(some):
            print("computed")
            return cross_entropy(model(some), labels) / (labels >= 0).sum()

        for reentrant in (True, False):
            checkpoint(loss_of, inputs.clone().requires_grad_(), use_reentrant=reentrant).backward()

    def offloaded(model, inputs, labels):
        kept, keys = {}, itertools.count()

        def pack(tensor):
            kept[key := next(keys)] = tensor.detach()
            return key

        for _ in range(2):
            loss = cross_entropy(model(inputs), labels)
            with torch.autograd.graph.saved_tensors_hooks(pack, kept.pop):
                loss = loss * torch.tensor(3.0) / torch.tensor(2.0)
            loss.backward()

    def on_a_shallow_clone(model, inputs, labels):
        if isinstance(model, torch.jit.ScriptModule) or hasattr(model, "_orig_mod"):
            return Passes.plain(model, inputs, labels)
        clone = object.__new__(type(model))
        clone.__dict__ = vars(model) | {"training": False}
        clone.register_forward_hook(lambda called, *_: print(called is clone)).remove()
        return Passes.plain(clone, inputs, labels)

    def with_a_penalty(model, inputs, labels):
        inputs = inputs.clone().requires_grad_()
        loss = cross_entropy(model(inputs), labels)
        [slope] = torch.autograd.grad(loss, inputs, create_graph=True)
        torch.autograd.backward([loss, slope.square().sum()])

    def by_returned_gradients(model, inputs, labels):
        loss, weights = cross_entropy(model(inputs), labels), list(model.parameters())
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.grad = gradient

    def after_one_that_raises(model, inputs, labels):
        loss = cross_entropy(model(inputs), labels)
        loss.register_hook(lambda _: 1 / 0)
        with contextlib.suppress(ZeroDivisionError):
            loss.backward()
        Passes.plain(model, inputs, labels)


class Updates:
    def plain(optimizer, passes):
        passes()
        optimizer.step()

    def by_closure(optimizer, passes):
        optimizer.step(closure=passes)

    def after_one_that_raises(optimizer, passes):
        with contextlib.suppress(ZeroDivisionError):
            optimizer.step(lambda: 1 / 0)
        Updates.plain(optimizer, passes)

    def on_another_thread(optimizer, passes):
        thread = threading.Thread(target=Updates.plain, args=(optimizer, passes))
        thread.start()
        thread.join()


class Asides:
    def copies(model, optimizer):
        print(sorted(vars(copy.deepcopy(optimizer))), len(pickle.dumps(optimizer.state_dict())))

    def pickles_functions(model, optimizer):
        functions = [torch.save, torch.load, torch.autograd.backward, nn.Module.load_state_dict]
        functions += [DataLoader.__iter__, torch.distributed.all_reduce, torch.amp.GradScaler.step]
        assert pickle.loads(pickle.dumps(functions)) == copy.deepcopy(functions) == functions
        print([(each.__name__, str(inspect.signature(each))) for each in functions])

    def scripts_a_save(model, optimizer):
        @torch.jit.script
        def save(tensor: torch.Tensor):
            torch.save(tensor, "scripted.pt")

    def saves_and_loads(model, optimizer):
        torch.save(obj=model.state_dict(), f="saved.pt")
        model.load_state_dict(state_dict=torch.load(f="saved.pt"))
        torch.save(optimizer.state_dict(), memory := io.BytesIO())
        print(len(memory.getvalue()))

    def converts(model, optimizer):
        other, inputs = Net().eval(), torch.ones(2, 8)
        other(inputs)
        print(torch.fx.symbolic_trace(other).code, torch.jit.trace(other, inputs).code)
        print(torch.jit.script(other)(inputs).tolist())

    def swaps_weights(model, optimizer):
        print([weakref.getweakrefcount(weight) for weight in model.parameters()])

    def evaluates(model, optimizer):
        with torch.inference_mode():
            print(Net().eval()(torch.ones(2, 8)).tolist())

    def frees_a_model(model, optimizer):
        other, inputs = Net(), torch.ones(2, 8)
        other(inputs)
        gone = weakref.ref(other), weakref.ref(inputs)
        del other, inputs
        print([each() is None for each in gone])

    def vectorises(model, optimizer):
        other = nn.Linear(8, 1)
        slopes = torch.func.vmap(torch.func.grad(lambda row: other(row).sum()))(torch.ones(3, 8))
        print(slopes.tolist())

    def uses_meta_tensors(model, optimizer):
        with torch.device("meta"):
            print(Net()(torch.ones(2, 8)).shape)

    def is_interrupted_in_a_hook(model, optimizer):
        class Interrupting(dict):
            def values(self):
                signal.raise_signal(signal.SIGUSR1)
                return super().values()

        def handler(*_):
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
            raise TimeoutError

        signal.signal(signal.SIGUSR1, handler)
        other = nn.Linear(8, 1)
        # stepwatch reads a new model's weights. Without it, the script does.
        vars(other)["_parameters"] = Interrupting(other._parameters)
        try:
            other(torch.ones(8))
            other._parameters.values()
        except TimeoutError:
            print("interrupted")

    def warns(model, optimizer):
        def dataset():
            warnings.warn("from the loader", stacklevel=5)
            yield 1

        kind = type(
            "Stream", (torch.utils.data.IterableDataset,), {"__iter__": lambda _: dataset()}
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            list(DataLoader(kind()))
        print([(each.filename, each.lineno) for each in caught])


class Endings:
    def plain():
        pass

    def exits():
        sys.exit(3)

    def raises():
        Net()(torch.ones(2, 3))


KINDS = Models, Loaders, Passes, Updates, Asides, Asides, Asides, Endings


def main(*names):
    make, load, run_passes, update, *asides, end = map(getattr, KINDS, names)
    model = make()
    model(torch.ones(2, 8))
    optimizer = torch.optim.Adam(model.parameters())
    data = TensorDataset(torch.randn(4 * STEPS, 8), torch.randint(4, (4 * STEPS,)))
    for step, batch in enumerate(load(data)):
        optimizer.zero_grad()
        update(optimizer, lambda batch=batch: run_passes(model, batch[0], batch[1]))
        if step in (0, 3, 6):
            asides[step // 3](model, optimizer)
    print([sorted(vars(each)) for each in (*model.modules(), optimizer, *model.parameters())])
    finish(model, buffers=[each.tolist() for each in model.buffers()], random=random.random())
    end()


if __name__ == "__main__":
    random.seed(0)
    main(*sys.argv[1:])
