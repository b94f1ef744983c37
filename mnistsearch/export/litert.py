"""Running a TFLite file in LiteRT."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from mnistsearch.export.network import HIGHEST, LOWEST, Array
from mnistsearch.training.runtime import silenced


class Runner:
    """`reference` picks the plain kernels, whose integers TFLite Micro and the C form share."""

    def __init__(self, data: bytes, *, reference: bool = False) -> None:
        kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
        with silenced():
            self._interpreter = Interpreter(
                model_content=data, experimental_op_resolver_type=kernels
            )
            self._interpreter.allocate_tensors()
        self.input = self._interpreter.get_input_details()[0]
        self.output = self._interpreter.get_output_details()[0]

    def invoke(self, tensor: Array) -> Array:
        self._interpreter.set_tensor(self.input["index"], tensor[None])
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self.output["index"])[0]

    def scores(self, images: Array) -> Array:
        """The file's own output for each image of bytes."""
        levels = np.arange(256, dtype=np.float32) / 255
        scale, zero = self.input["quantization"]
        if scale:
            levels = np.rint(levels / scale + zero).clip(LOWEST, HIGHEST)
        levels = levels.astype(self.input["dtype"])
        return np.array([self.invoke(levels[image]) for image in images])

    def logits(self, images: Array) -> Array:
        scale, zero = self.output["quantization"]
        return (self.scores(images).astype(np.float32) - zero) * (scale or 1)
