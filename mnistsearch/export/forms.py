"""A model in each form. Every figure comes from running what will be written."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np

from mnistsearch import training
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.metrics import class_figures
from mnistsearch.datasets import Dataset, Split
from mnistsearch.export import c_source, flatbuffer, host, isolated, onnx_form, pruning
from mnistsearch.export.litert import Runner
from mnistsearch.export.lowering import lower
from mnistsearch.export.network import Array
from mnistsearch.export.options import Options
from mnistsearch.export.quantising import quantise
from mnistsearch.export.tuning import fine_tune
from searchspace import Architecture, ram

#: The most validation accuracy, plain or balanced, that quantising may cost without fine-tuning.
TOLERANCE = 0.002
#: The plain kernels and the C form score a whole split only within this many multiply-adds.
PLAIN_MACS = 10**10
#: Beyond that, and in TFLite Micro, this many images are compared.
SAMPLE = 64

Say = Callable[[str], None]
Logits = Callable[[Array], Array]
Files = dict[str, bytes]
Figures = dict[str, Any]


class Form:
    """A model made ready to write. Only `finish` reads the test split."""

    #: The model's file, or for the C forms the TFLite file that they come from.
    data: bytes
    #: Its `class_figures` on validation, in the runtime that the figures are of.
    validation: Figures
    #: Its accuracy on validation, plain or balanced, in the worst runtime tried.
    least_score: float

    def __init__(
        self,
        model: keras.Model,
        architecture: Architecture,
        dataset: Dataset,
        options: Options,
        *,
        wanted: float = 0.0,
        say: Say = lambda _: None,
    ) -> None:
        """Prune and quantise. Fine-tuning aims for the score `wanted`, if that is higher."""
        if obstacle := options.obstacle(architecture):
            raise InputError(obstacle)
        self.architecture, self.dataset, self.options = architecture, dataset, options
        self.say, self.figures = say, Figures()
        if options.prune:
            say(
                f"Zeroing {options.prune:.0%} of the weights, which makes nothing smaller: "
                "`mnistsearch refine --prune-to N` removes channels."
            )
            unpruned = self._measure(partial(training.logits, model), dataset.validation)
            self.figures |= _accuracies("unpruned_val", unpruned)
            model = pruning.prune(model, options.prune, self._train)
        self.data = training.save(model)
        self.model = training.load(self.data)
        self.floats = self._measure(partial(training.logits, self.model), dataset.validation)
        if options.quantises:
            self._quantise(max(self._score(self.floats) - TOLERANCE - 1e-9, wanted))
            return
        self.validation = self.floats
        if options.form != "keras":
            self.data = self._onnx() if options.form == "onnx" else isolated.float_tflite(self.data)
            self.validation = self._measure(self._logits(dataset.validation), dataset.validation)
        self.least_score = self._score(self.validation)

    def finish(self) -> tuple[Files, Figures]:
        """The files by name, and the figures that describe them."""
        dataset, options = self.dataset, self.options
        test = float_test = self._measure(partial(training.logits, self.model), dataset.test)
        if options.form != "keras":
            test = self._measure(self._logits(dataset.test), dataset.test)
        if options.in_c:
            files, figures = self._c()
        elif options.form == "tflite":
            files, figures = self._tflite()
        else:
            files = {f"{options.prefix}.{options.form}": self.data}
            figures = {"file_bytes": len(self.data)}
        kernels = [kernel.numpy() for kernel in pruning.kernels(self.model)]
        return files, {
            "form": options.form,
            "dtype": "int8" if options.quantises else "float32",
            "architecture": str(self.architecture),
            "params": self.model.count_params(),
            "macs": self.architecture.macs(dataset.task),
            "metric": options.metric,
            **_accuracies("val", self.validation, "recall", "precision"),
            **_accuracies("test", test, "recall", "precision"),
            **figures,
            **_accuracies("float_val", self.floats),
            **_accuracies("float_test", float_test),
            "pruned": options.prune,
            "weights": sum(kernel.size for kernel in kernels),
            "nonzero_weights": sum(int(np.count_nonzero(kernel)) for kernel in kernels),
            **self.figures,
            "dataset": dataset.name,
            "class_names": list(dataset.class_names),
            "preparation": dataset.preparation,
        }

    @cached_property
    def _train(self) -> Split:
        """What ranges are measured on and fine-tuning learns from."""
        return _evened(self.dataset.train) if self.options.balanced else self.dataset.train

    def _quantise(self, goal: float) -> None:
        train, validation = self._train, self.dataset.validation
        network = quantise(lower(self.model), train.images)
        self.least_score = -1

        def consider(data: bytes) -> bool:
            """Keep the file if it is the best so far, in the worse of LiteRT's two kernel sets."""
            plain = usual = self._measure(Runner(data).logits, validation)
            if self._affords(validation):
                plain = self._measure(Runner(data, reference=True).logits, validation)
            score = min(self._score(plain), self._score(usual))
            if better := score > self.least_score:
                self.data, self.least_score = data, score
                self.validation = plain if self.options.in_c else usual
                if self._affords(validation):
                    self.figures |= _accuracies("device_val", plain)
            return better

        consider(flatbuffer.write(network))
        self.figures |= _accuracies("untuned_val", self.validation) | {"fine_tuned": False}
        before, what = self._score(self.floats), self.options.accuracy
        if self.options.fine_tune and self.least_score < goal:
            self.say(
                f"Quantising takes {what} from {before:.2%} to {self.least_score:.2%}; fine-tuning"
            )
            teacher = training.logits(self.model, train.images)
            for tuned in fine_tune(network, train, teacher, sparse=bool(self.options.prune)):
                self.figures["fine_tuned"] |= consider(flatbuffer.write(tuned))
                if self.least_score >= goal:
                    break
        if (cost := before - self.least_score) > TOLERANCE + 1e-9:
            self.say(
                f"Quantising costs {100 * cost:.2f} points of {what} on {len(validation):,} images."
            )

    def _onnx(self) -> bytes:
        from mnistsearch.export import onnx_graph  # which needs the extra

        data = onnx_graph.write(self.model, self.dataset.class_names)
        images = self.dataset.validation.images[:SAMPLE]
        found, expected = onnx_form.runner(data)[1](images), training.logits(self.model, images)
        if not np.allclose(found, expected, atol=1e-3 * np.abs(expected).max()):
            raise MnistsearchError(
                "ONNX Runtime disagrees with Keras, so nothing was written. Export --as keras."
            )
        return data

    def _tflite(self) -> tuple[Files, Figures]:
        prefix, data = self.options.prefix, self.data
        figures = Figures(file_bytes=len(data), ops=flatbuffer.operators(data), arena_bytes=None)
        runner = Runner(data, reference=True)
        for name, tensor in ("input", runner.input), ("output", runner.output):
            scale, zero = tensor["quantization"]
            figures[name] = {
                "shape": tensor["shape"].tolist(),
                "scale": scale or 1.0,
                "zero_point": zero,
            }
        if self.options.quantises and isolated.has_micro():
            images = self.dataset.validation.images[:SAMPLE]
            network = flatbuffer.read(data)
            roomy = 2**16 + sum(
                shape.size + 64 * op.output.channels + 1024 for shape, _, op in network.steps()
            )
            scores, figures["arena_bytes"] = isolated.micro(data, images, 2 * roomy)
            agreeing = scores.argmax(axis=1) == runner.scores(images).argmax(axis=1)
            figures["micro"] = {"images": len(images), "same_answers": int(agreeing.sum())}
        array = c_source.render("model_data.h", prefix, data=data)
        return {f"{prefix}.tflite": data, f"{prefix}_data.h": array.encode()}, figures

    def _c(self) -> tuple[Files, Figures]:
        dataset, prefix, data = self.dataset, self.options.prefix, self.data
        sources = c_source.model_files(data, self.architecture, dataset.class_names, prefix)
        images = dataset.validation.images[: None if self._affords(dataset.validation) else SAMPLE]
        if compiler := host.compiler():
            scores = host.scores(sources, prefix, images, [*compiler, "-O2"])
            if not np.array_equal(scores, Runner(data, reference=True).scores(images)):
                raise MnistsearchError(
                    "the compiled C form disagrees with the quantised model, so nothing was "
                    "written. Set CC to another compiler, or export --as tflite."
                )
        else:
            self.say(
                "No C compiler was found: the figures are those of the TFLite file that the C "
                f"comes from. Call {prefix}_self_test() to check a build."
            )
        sources |= c_source.example_file(data, dataset.validation, prefix)
        return {name: text.encode() for name, text in sources.items()}, {
            "ram_bytes": ram(self.architecture, dataset.task),
            "compiled_images": len(images) if compiler else 0,
        }

    def _affords(self, split: Split) -> bool:
        return self.architecture.macs(self.dataset.task) * len(split) <= PLAIN_MACS

    def _logits(self, split: Split) -> Logits:
        """Runs the form written, in the runtime that its figures for this split are of."""
        if self.options.form == "keras":
            return partial(training.logits, self.model)
        if self.options.form == "onnx":
            return onnx_form.runner(self.data)[1]
        return Runner(self.data, reference=self.options.in_c and self._affords(split)).logits

    def _measure(self, logits: Logits, split: Split) -> Figures:
        answers = logits(split.images).argmax(axis=1)
        return class_figures(split.labels.tolist(), answers.tolist(), self.dataset.task.classes)

    def _score(self, measured: Figures) -> float:
        return measured["balanced_accuracy" if self.options.balanced else "accuracy"]


def _accuracies(name: str, measured: Figures, *more: str) -> Figures:
    return {f"{name}_{key}": measured[key] for key in ("accuracy", "balanced_accuracy", *more)}


def _evened(split: Split) -> Split:
    """As many images, with each class equally common: rare ones are repeated."""
    random, classes = np.random.default_rng(0), np.unique(split.labels)
    count = -(-len(split) // len(classes))
    members = (random.permutation(np.flatnonzero(split.labels == label)) for label in classes)
    rows = np.concatenate([np.resize(each, count) for each in members])
    return Split(split.images[rows], split.labels[rows])
