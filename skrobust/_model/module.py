"""A user's own torch module, behind the built-in network's interface."""

import copy
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import cast_like, checked_tensor, is_tensor, to_array, to_tensor
from skrobust._model.perceptron import Layers, Pullback

if TYPE_CHECKING:
    from torch import Tensor, nn

_GLOBAL_GENERATOR_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class ModuleNetwork:
    """Nothing is known of what it computes, so it keeps its dtype and gets no bound.

    `recipe` is a private copy of the user's module, or of the object that builds it.
    """

    input_shape: tuple[int, ...]
    n_outputs: int
    recipe: Any
    module: "nn.Module"

    is_built_in: ClassVar[bool] = False
    n_members: ClassVar[int] = 1
    hidden_layer_sizes: ClassVar[None] = None
    directions: ClassVar[None] = None
    joined_radius: ClassVar[float] = 1.0
    has_constant_unit: ClassVar[bool] = False
    reads_sparse: ClassVar[bool] = False
    why_no_envelope: ClassVar[str] = (
        "it is about the built-in MLP, and this is your own module"
    )

    @classmethod
    def built(
        cls,
        input_shape: tuple[int, ...],
        n_outputs: int,
        recipe: Any,
        random_state: np.random.RandomState,
    ) -> Self:
        """Return the network with its first weights, on the CPU."""
        import torch

        if is_module(recipe):
            module = copy.deepcopy(recipe.cpu())
        else:
            # torch's layers draw from its global generator: seed it, and put it back.
            with (
                _GLOBAL_GENERATOR_LOCK,
                torch.random.fork_rng(devices=[]),
                torch.device("cpu"),
            ):
                seed = int(random_state.randint(2**31 - 1))
                torch.default_generator.manual_seed(seed)
                module = recipe.build(input_shape, n_outputs)
        return cls(input_shape, n_outputs, recipe, module.eval())

    @property
    def first_parameter(self) -> "Tensor":
        """Tells the module's device and dtype."""
        return next(self.module.parameters()).detach()

    @property
    def dtype(self) -> np.dtype:
        """The NumPy dtype that holds the module's values."""
        is_double = self.first_parameter.itemsize == 8
        return np.dtype(np.float64 if is_double else np.float32)

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.module.parameters())

    @property
    def n_matrices(self) -> int:
        return len(weight_matrices(self.module))

    @property
    def is_normalised(self) -> bool:
        """Whether a normalisation layer would undo the scale that a ball limits."""
        from torch import nn

        by_batch = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
        kinds = *by_batch, nn.GroupNorm, nn.LayerNorm
        return any(isinstance(layer, kinds) for layer in self.module.modules())

    def outputs(self, inputs: NDArray) -> NDArray:
        """Return shape (n_rows, n_outputs), in the dtype of the inputs."""
        import torch

        with torch.no_grad():
            outputs = self._outputs(to_tensor(inputs))
        return cast_like(outputs, inputs)

    def outputs_and_pullback(self, inputs: NDArray) -> tuple[NDArray, Pullback]:
        return with_pullback(self._outputs, inputs)

    def _outputs(self, inputs: "Tensor") -> "Tensor":
        outputs = self.module(cast_like(inputs, self.first_parameter))
        return checked_outputs(outputs, (len(inputs), self.n_outputs))

    def squared_norms(self, inputs: NDArray) -> NDArray:
        return np.square(inputs).reshape(len(inputs), -1).sum(axis=1)

    def flattened(self) -> NDArray:
        return np.concatenate([to_array(p).ravel() for p in self.module.parameters()])

    def projected(self, radius: float | None) -> Self:
        """As `Perceptron.projected`."""
        import torch

        if radius is None:
            return self
        module = copy.deepcopy(self.module)
        for weight in weight_matrices(module):
            margin = 1 - 8 * torch.finfo(weight.dtype).eps
            inside = project_onto_ball(weight.detach().cpu().double(), margin * radius)
            weight.detach().copy_(inside.to(weight.dtype))
        return replace(self, module=module)

    def layers(self) -> Layers:
        """Return float64 copies. A layer without a bias gets zeros."""
        weights, biases = [], []
        for layer in self.module.modules():
            weight: Any = getattr(layer, "weight", None)
            if is_tensor(weight) and weight.ndim >= 2:
                weights.append(to_array(weight.flatten(1).T).astype(float, order="C"))
                bias = getattr(layer, "bias", None)
                bias = np.zeros(len(weight)) if bias is None else to_array(bias)
                biases.append(bias.astype(float))
        return weights, biases

    def slopes(self, moves: NDArray) -> None:
        """No limit on the slope is known."""


def is_module(value: object) -> bool:
    """Tell whether it is a torch module, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def weight_matrices(module: "nn.Module") -> list["Tensor"]:
    """Return the trainable parameters that have two or more dimensions.

    The ball and the weight penalties act on these. Biases and the gains of
    normalisation layers are free.
    """
    return [p for p in module.parameters() if p.requires_grad and p.ndim >= 2]


def project_onto_ball(weight: "Tensor", radius: float) -> "Tensor":
    """Return the nearest tensor of Frobenius norm at most `radius`, differentiably."""
    import torch

    excess = torch.linalg.vector_norm(weight) / radius
    # Not `clamp`, whose slope on the sphere itself depends on torch's version.
    return weight / torch.where(excess < 1, 1.0, excess)


def checked_outputs(outputs: "Tensor", shape: tuple[int, ...]) -> "Tensor":
    """Give a module's outputs the targets' shape, so that nothing broadcasts."""
    if is_tensor(outputs) and outputs.ndim == 1:
        outputs = outputs[:, None]
    return checked_tensor(outputs, shape, "module")


def with_pullback(
    function: Callable[["Tensor"], "Tensor"], values: NDArray
) -> tuple[NDArray, Pullback]:
    """Apply a function of tensors to an array, and differentiate it by autograd."""
    import torch

    argument = to_tensor(values).requires_grad_()
    with torch.enable_grad():
        result = function(argument)

    def pullback(derivative: NDArray) -> NDArray:
        given = cast_like(derivative, result)
        return to_array(torch.autograd.grad(result, argument, given, True)[0])

    return cast_like(result, values), pullback
