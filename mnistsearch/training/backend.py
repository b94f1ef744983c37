"""All that differs between TensorFlow and JAX: compiling, differentiating, looping and mapping."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from mnistsearch.core.errors import InputError

Tensor = Any
Function = Callable[..., Any]

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    def private_interfaces() -> tuple[Any, Any]:
        """XLA's own operations, and the tape's recorder. Neither has a public equal as fast."""
        from tensorflow.compiler.tf2xla.python import xla
        from tensorflow.python.eager import record

        return xla, record

    xla, record = private_interfaces()
    tf.get_logger().setLevel("ERROR")
    # With full precision a model scores the same on the GPU that trained it as anywhere else.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    OutOfMemory: Any = (MemoryError, tf.errors.ResourceExhaustedError)

    def compiled(function: Function) -> Function:
        """For nests of arrays. `tf.function` would take 1 ms a call to find its trace again."""
        traces: dict[Any, Function] = {}

        def call(*arguments: Any) -> Any:
            flat = list(map(tf.convert_to_tensor, tf.nest.flatten(arguments)))
            if (kinds := tuple((x.dtype, *x.shape) for x in flat)) not in traces:
                nest = tf.nest.map_structure(lambda _: None, arguments)
                traces[kinds] = tf.function(
                    lambda *flat: function(*tf.nest.pack_sequence_as(nest, flat)),
                    jit_compile=True,
                    autograph=False,
                ).get_concrete_function(*flat)
            return traces[kinds](*flat)

        return call

    def gradients(function: Function, inputs: Any) -> tuple[Any, Any]:
        """The gradients of a function that returns a loss and extras, and those extras."""
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss, extras = function(inputs)
        return tape.gradient(loss, inputs, unconnected_gradients="zero"), extras

    def with_gradient(forward: Function, backward: Function, *inputs: Tensor) -> Tensor:
        """Call `forward(*inputs) -> (output, saved)`; `backward(saved, upstream)` is its gradient.

        `tf.custom_gradient` would register each one for good, and so keep every graph alive.
        """
        with record.stop_recording():
            output, saved = forward(*inputs)
            output = tf.identity(output)
        record.record_operation("Written", [output], inputs, functools.partial(backward, saved))
        return output

    def repeat(count: Any, body: Function, state: Any) -> Any:
        """Apply `body(index, state)` a number of times."""

        def step(index: Tensor, state: Any) -> tuple[Tensor, Any]:
            return index + 1, body(index, state)

        return tf.while_loop(lambda index, _: index < count, step, (0, state))[1]

    def section(x: Tensor, starts: tuple[int, ...], stops: tuple[int, ...], steps: Any) -> Tensor:
        """A strided slice, which traces several times sooner than Python's syntax for it."""
        graph = tf.compat.v1.get_default_graph()
        begin, end, strides = (_constant(graph, values) for values in (starts, stops, steps))
        return tf.raw_ops.StridedSlice(input=x, begin=begin, end=end, strides=strides)

    @functools.lru_cache(maxsize=200)
    def _constant(graph: Any, values: tuple[int, ...]) -> Tensor:
        """The bounds of slices would otherwise be a quarter of a graph's operations."""
        return tf.constant(values)

    def row(x: Tensor, index: Tensor) -> Tensor:
        start = tf.stack([index, *[0] * (len(x.shape) - 1)])
        return tf.reshape(xla.dynamic_slice(x, start, (1, *x.shape[1:])), x.shape[1:])

    def rows(x: Tensor, indices: Tensor) -> Tensor:
        """Gather along the first axis, with no care for negative indices."""
        return tf.gather(x, indices)

    def with_row(x: Tensor, index: Tensor, value: Tensor) -> Tensor:
        start = tf.stack([index, *[0] * len(value.shape)])
        return xla.dynamic_update_slice(x, value[None], start)

    def pad(x: Tensor, amounts: list[tuple[int, int, int]]) -> Tensor:
        """For each axis, zeros before, after and between the entries."""
        before, after, between = zip(*amounts, strict=True)
        padded = xla.pad(x, 0.0, before, after, between)
        sizes = zip(x.shape, amounts, strict=True)
        return tf.ensure_shape(padded, [n + a + b + (n - 1) * c for n, (a, b, c) in sizes])

    def barrier(x: Tensor) -> Tensor:
        """Keep XLA from fusing across this point: a fused reshape stops the vectoriser."""
        return xla.optimization_barrier(x)[0]

    def count_gpus() -> int:
        return len(tf.config.list_physical_devices("GPU"))

    def on_gpu() -> bool:
        """Whether a GPU computes what is called here and now."""
        if not count_gpus():
            return False
        with tf.init_scope():
            return "GPU" in tf.identity(0.0).device

    def gpu_memory() -> tuple[int, int]:
        """The number of the GPU in use, and the bytes that this process holds there unused."""
        index = tf.DeviceSpec.from_string(tf.identity(0.0).device).device_index
        figures = tf.config.experimental.get_memory_info(f"GPU:{index}")
        return index, figures["peak"] - figures["current"]

    def _vectorised(function: Function, arguments: Any, loops: bool) -> Any:
        each = tf.autograph.experimental.do_not_convert(lambda entries: function(*entries))
        if loops:
            return _in_turn(each, arguments)
        _register_converters()
        return tf.vectorized_map(each, arguments, fallback_to_while_loop=False)

    def _in_turn(function: Function, arguments: Any) -> Any:
        count, each = tf.nest.flatten(arguments)[0].shape[0], tf.nest.map_structure
        first = each(lambda x: x[0], arguments)
        traced = tf.function(function, autograph=False).get_concrete_function(first)

        def step(at: Tensor, results: Any) -> Any:
            result = traced(each(lambda x: row(x, at), arguments))
            return each(lambda rows, value: with_row(rows, at, value), results, result)

        blank = each(lambda x: tf.zeros((count, *x.shape), x.dtype), traced.structured_outputs)
        return repeat(count, step, blank)

    @functools.cache
    def _register_converters() -> None:
        """Teach `vectorized_map` the operations that it lacks. It maps their first axis."""
        from tensorflow.python.ops.parallel_for import pfor

        def padded(x: Tensor, call: Any) -> Tensor:
            amounts = (tf.get_static_value(call.unstacked_input(at)).tolist() for at in (2, 3, 4))
            return pad(x, [(0, 0, 0), *zip(*amounts, strict=True)])

        def convert(form: Function, call: Any) -> Any:
            return pfor.wrap(form(call.stacked_input(0), call), True)

        forms = {
            "Bitcast": lambda x, call: tf.bitcast(x, call.get_attr("type")),
            "XlaOptimizationBarrier": lambda x, _: barrier(x),
            "XlaPad": padded,
        }
        for name, form in forms.items():
            pfor.RegisterPFor(name)(functools.partial(convert, form))

elif keras.backend.backend() == "jax":
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    OutOfMemory = MemoryError
    compiled = jax.jit
    section = jax.lax.slice
    barrier = jax.lax.optimization_barrier

    def pad(x: Tensor, amounts: list[tuple[int, int, int]]) -> Tensor:
        return jax.lax.pad(x, 0.0, amounts)

    def gradients(function: Function, inputs: Any) -> tuple[Any, Any]:
        return jax.grad(function, has_aux=True)(inputs)

    def with_gradient(forward: Function, backward: Function, *inputs: Tensor) -> Tensor:
        function = jax.custom_vjp(lambda *inputs: forward(*inputs)[0])
        function.defvjp(forward, lambda saved, upstream: tuple(backward(saved, upstream)))
        return function(*inputs)

    def repeat(count: Any, body: Function, state: Any) -> Any:
        return jax.lax.fori_loop(0, count, body, state)

    def row(x: Tensor, index: Tensor) -> Tensor:
        return jax.lax.dynamic_index_in_dim(x, index, keepdims=False)

    def rows(x: Tensor, indices: Tensor) -> Tensor:
        return jax.numpy.take(x, indices, axis=0, mode="clip")

    def with_row(x: Tensor, index: Tensor, value: Tensor) -> Tensor:
        return jax.lax.dynamic_update_index_in_dim(x, value, index, 0)

    def count_gpus() -> int:
        return sum(device.platform == "gpu" for device in jax.devices())

    def _device() -> Any:
        chosen = jax.config.jax_default_device
        return chosen if hasattr(chosen, "platform") else jax.devices(chosen)[0]

    def on_gpu() -> bool:
        return _device().platform == "gpu"

    def gpu_memory() -> tuple[int, int]:
        figures = (device := _device()).memory_stats() or {}
        return device.id, figures.get("peak_bytes_in_use", 0) - figures.get("bytes_in_use", 0)

    def _vectorised(function: Function, arguments: Any, loops: bool) -> Any:
        return jax.vmap(function)(*arguments)

else:
    raise InputError(
        f"cannot train on Keras's {keras.backend.backend()} back end. "
        "Set KERAS_BACKEND to tensorflow or jax."
    )


def mapped(function: Function, *arguments: Any, loops: bool = False) -> Any:
    """Apply a function to each entry along the first axis of nests of tensors, all at once.

    TensorFlow takes them in turn if the function itself `loops`: a mapped loop loses its shapes.
    """
    if keras.tree.flatten(arguments)[0].shape[0] > 1:
        return _vectorised(function, arguments, loops)
    only = keras.tree.map_structure(lambda x: keras.ops.reshape(x, x.shape[1:]), arguments)
    return keras.tree.map_structure(lambda x: keras.ops.expand_dims(x, 0), function(*only))


def initialise(variable: keras.Variable, value: np.ndarray) -> None:
    """Set the first value of a variable that a `StatelessScope` has yet to initialise."""
    variable._initializer = lambda shape, dtype=None: value


def read_environment() -> None:
    """Have the back end read its environment variables now; it would at its first compilation."""
    compiled(keras.ops.negative)(keras.ops.ones(()))


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, OutOfMemory) or "RESOURCE_EXHAUSTED" in str(error)
