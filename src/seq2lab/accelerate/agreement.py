"""Whether a fast class computes what a module's plain code does, as that code is now.

A probe runs a miniature of the module, once with each class, on the same random inputs. Outputs and
gradients must agree. Being miniature, it costs the same for a model of any size.

Hooks and tracers must see the plain code. They may come at any time, so fast classes ask at each call.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as everywhere

from seq2lab.core import fast_paths
from seq2lab.core.gpus import tf32
from seq2lab.models.multihead import Heads
from seq2lab.models.normalisers import Normalising, Softmax

TOLERANCE = 2e-5  # of a tensor's norm
Draw = Callable[..., Tensor]  # gives a random input of a shape, whose gradient is compared too
_FAST_CLASSES: dict[tuple[type, type], type[nn.Module]] = {}


@dataclass(frozen=True)
class FastPath:
    """A `fast` subclass of a `plain` module class, and how to check that the two agree."""

    name: str
    plain: type[nn.Module]
    fast: type[nn.Module]
    equations: tuple[str, ...] = ()  # the methods of `plain` whose work it does
    names: tuple[str, ...] = ()  # the attributes and globals that those use
    # Given the real module, and a bare one to fill and run.
    probe: Callable[[Any, Any, Draw], Sequence[Tensor]] | None = None
    serves: Callable[[Any], object] = lambda module: True  # whether it applies to this module


class PlainCode:
    """A network's methods as they are now. A notebook may assign others, to a class or to one module."""

    def __init__(self, network: nn.Module) -> None:
        _, *modules = network.modules()
        classes = {base for module in modules for base in plain_class(module).__mro__} - {*nn.Module.__mro__}
        self._members = [vars(owner).values() for owner in (*modules, *classes, Heads)]
        self._noted = self._code()

    def is_edited(self) -> bool:
        return self._code() != self._noted

    def _code(self) -> list[CodeType]:
        methods = filter(callable, chain(*self._members))
        return [each.__code__ for each in methods if hasattr(each, "__code__")]


def agrees(path: FastPath, module: nn.Module) -> bool:
    try:
        if not all(_is_covered(path, getattr(module, name), name) for name in path.equations):
            return False
        classes = type(module), fast_class(path.fast, type(module))
        plain, fast = (_probed(path, module, each) for each in classes)
        return all(
            ours.shape == truth.shape and bool((ours - truth).norm() <= TOLERANCE * truth.norm())
            for ours, truth in zip(fast, plain, strict=True)
        )
    except Exception:  # edited code may fail on a miniature in any way; then it runs as it is written
        return False


def fast_class(fast: type[nn.Module], own: type[nn.Module]) -> type[nn.Module]:
    """The class that gives a module of the class `own`, which may be a user's, the methods of `fast`."""
    if issubclass(fast, own):
        return _FAST_CLASSES.setdefault((fast, own), fast)
    if (fast, own) in _FAST_CLASSES:
        return _FAST_CLASSES[fast, own]

    def reduce(module: nn.Module, protocol: int) -> tuple[Any, ...]:  # pickle cannot import this class
        return _new_fast, (fast, own), vars(module)

    members = {"__module__": own.__module__, "__reduce_ex__": reduce}
    return _FAST_CLASSES.setdefault((fast, own), type(own.__name__, (fast, own), members))


def plain_class(module: nn.Module) -> type[nn.Module]:
    """The class that a module had before `fast_class`."""
    kind, owns = type(module), {made: own for (_, own), made in _FAST_CLASSES.items()}
    while kind in owns:
        kind = owns[kind]
    return kind


def is_tracing() -> bool:
    """Under torch.jit.trace, torch.export or torch.compile."""
    return torch.compiler.is_compiling() or torch._C._is_tracing()


def is_watched(*modules: nn.Module) -> bool:
    """Whether a tracer, a global hook, or a hook or a replaced `forward` of these would see their calls."""
    for each in modules:
        if each._forward_hooks or each._forward_pre_hooks or each._backward_hooks or each._backward_pre_hooks:
            return True
        if "forward" in each.__dict__:
            return True
    return is_tracing() or bool(
        everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or everywhere._global_backward_hooks
        or everywhere._global_backward_pre_hooks
    )


def is_stock(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether a fast path may do this layer's work: it is a `kind` or its fast class, and has no hook."""
    own = type(module)
    return (own is kind or _FAST_CLASSES.get((own, kind)) is own) and not is_watched(module)


def is_softmax(attention: Normalising) -> bool:
    """Whether a kernel may do the work of `normalise`. Interventions and hooks may come at any time."""
    return attention.is_plain and "normalise" not in vars(attention) and not is_watched(attention.normaliser)


def require_smooth_softmax(attention: Normalising) -> None:
    """For a probe of a path that does the work of `normalise`."""
    names = "normaliser", "intervention", "where", "inf"
    if not all(fast_paths.can_be_probed(each, names) for each in (attention.normalise, Softmax.forward)):
        raise TypeError("the weights are not simply a softmax")


def is_torchs_own(layer: nn.Module, kind: type[nn.Module]) -> bool:
    """For a layer of torch's, which needs no probe unless its `forward` has been replaced."""
    defined_in = getattr(kind.forward, "__globals__", {}).get("__name__")
    return is_stock(layer, kind) and defined_in == kind.__module__


def small_linear(layer: nn.Module, inputs: int, outputs: int) -> nn.Linear:
    """The stand-in for one of a module's linear layers in its miniature."""
    if not is_stock(layer, nn.Linear):
        raise TypeError("not a plain linear layer")
    return nn.Linear(inputs, outputs, bias=layer.bias is not None)


def _is_covered(path: FastPath, method: Any, name: str) -> bool:
    """Whether a probe is enough to check this method, and the fast class takes its arguments."""
    arguments = [inspect.signature(each).parameters for each in (method.__func__, getattr(path.fast, name))]
    return (
        method.__func__ is getattr(type(method.__self__), name)
        and len(arguments[0]) == len(arguments[1])
        and fast_paths.can_be_probed(method, path.names)
    )


def _probed(path: FastPath, module: nn.Module, kind: type[nn.Module]) -> list[Tensor]:
    """The outputs of a miniature of the class `kind`, and the gradients of its inputs and weights."""
    if path.probe is None:
        return []
    miniature, inputs = _new(kind), []

    def draw(*shape: int) -> Tensor:
        inputs.append((2 * torch.randn(shape)).requires_grad_())
        return inputs[-1]

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad(), tf32(False):
        torch.default_generator.manual_seed(0)
        outputs = path.probe(module, miniature, draw)
        if not inputs:
            return list(outputs)
        total = torch.stack([(output * torch.randn(output.shape)).sum() for output in outputs]).sum()
        gradients = torch.autograd.grad(total, [*inputs, *miniature.parameters()])
    return [tensor.detach() for tensor in (*outputs, *gradients)]


def _new(kind: type[nn.Module]) -> nn.Module:
    module = kind.__new__(kind)
    (Normalising if isinstance(module, Normalising) else nn.Module).__init__(module)  # type: ignore[arg-type]
    return module


def _new_fast(fast: type[nn.Module], own: type[nn.Module]) -> nn.Module:
    return _new(fast_class(fast, own))
