"""A model in each form. Every figure comes from running what will be written."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import keras
import numpy as np

from mnistsearch import training
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.metrics import METRICS, class_figures
from mnistsearch.datasets import Dataset, Split
from mnistsearch.export import (
    arduino,
    c_source,
    camera,
    confidence,
    flatbuffer,
    host,
    isolated,
    onnx_form,
    pruning,
)
from mnistsearch.export.c_text import render
from mnistsearch.export.litert import Runner
from mnistsearch.export.lowering import lower
from mnistsearch.export.network import Array
from mnistsearch.export.options import Options
from mnistsearch.export.quantising import quantise
from mnistsearch.export.tuning import fine_tune
from searchspace import Architecture
from searchspace.boards import Board
from searchspace.costs import Costs

#: The most validation accuracy, plain or balanced, that quantising may cost without fine-tuning.
TOLERANCE = 0.002
#: The plain kernels and the C form score a whole split only within this many multiply-adds.
PLAIN_MACS = 10**10
#: Beyond that, and in TFLite Micro, this many images are compared.
SAMPLE = 64

Say = Callable[[str], None]
Files = dict[str, bytes]
Figures = dict[str, Any]


class Form:
    """A model made ready to write. Only `finish` reads the test split."""

    #: The model's file, or for the C forms the TFLite file that they come from.
    data: bytes
    #: In the runtime that the figures are of.
    val_logits: Array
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
        self.say, self.figures, validation = say, Figures(), dataset.validation
        if options.prune:
            say(
                f"Zeroing {options.prune:.0%} of the weights, which makes nothing smaller: "
                "`mnistsearch refine --prune-to N` removes channels."
            )
            unpruned = self._measure(training.logits(model, validation.images), validation)
            self.figures |= _accuracies("unpruned_val", unpruned)
            model = pruning.prune(model, options.prune, self._train)
        self.data = training.save(model)
        self.model = training.load(self.data)
        self.val_logits = training.logits(self.model, validation.images)
        self.floats = self._measure(self.val_logits, validation)
        if options.quantises:
            self._quantise(max(self._score(self.floats) - TOLERANCE - 1e-9, wanted))
            return
        if options.form != "keras":
            self.data = self._onnx() if options.form == "onnx" else isolated.float_tflite(self.data)
            self.val_logits = self._logits(validation)
        self.least_score = self._score(self.validation)

    @property
    def validation(self) -> Figures:
        return self._measure(self.val_logits, self.dataset.validation)

    def finish(self, board: Board | None = None) -> tuple[Files, Figures]:
        """The files by name, and the figures that describe them, with estimates for the board."""
        dataset, options = self.dataset, self.options
        test = float_test = self._measure(
            training.logits(self.model, dataset.test.images), dataset.test
        )
        if options.form != "keras":
            test = self._measure(self._logits(dataset.test), dataset.test)
        if options.in_c:
            files, figures = self._c()
        elif options.form == "tflite":
            files, figures = self._tflite()
        else:
            files = {f"{options.prefix}.{options.form}": self.data}
            figures = {"file_bytes": len(self.data)}
        coding = flatbuffer.read(self.data).ops[-1].coding if options.quantises else None
        fitted = confidence.fit(dataset, lambda _: self.val_logits, coding)
        if options.form in ("keras", "onnx"):
            files |= confidence.files(fitted, options.prefix, "python")
        else:
            files |= confidence.files(fitted, options.prefix, "c")
            sources = camera.files(dataset.preparation, options.prefix, runs=options.in_c)
            files |= {name: text.encode() for name, text in sources.items()}
            figures["camera"] = camera.figures(dataset.preparation)
        if options.form == "arduino":
            files = arduino.library(files, options.prefix, self.architecture, dataset.task)
        costs = Costs(self.architecture, dataset.task, board)
        kernels = [kernel.numpy() for kernel in pruning.kernels(self.model)]
        return files, {
            "form": options.form,
            "dtype": "int8" if options.quantises else "float32",
            "architecture": str(self.architecture),
            "params": self.model.count_params(),
            "macs": costs["macs"],
            "board": board and str(board),
            "ms": costs.get("ms"),
            "flash_bytes": costs["flash"],
            "ram_bytes": costs["ram"],
            "ram_includes_frame": False,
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
            "confidence": fitted,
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
            plain = usual = Runner(data).logits(validation.images)
            if self._affords(validation):
                plain = Runner(data, reference=True).logits(validation.images)
            score = min(self._score(self._measure(each, validation)) for each in (plain, usual))
            if better := score > self.least_score:
                self.data, self.least_score = data, score
                self.val_logits = plain if self.options.in_c else usual
                if self._affords(validation):
                    self.figures |= _accuracies("device_val", self._measure(plain, validation))
            return better

        consider(flatbuffer.write(network))
        self.figures |= _accuracies("untuned_val", self.validation) | {"fine_tuned": False}
        before, what = self._score(self.floats), METRICS[self.options.metric]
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
        found, expected = onnx_form.runner(data)[1](images), self.val_logits[:SAMPLE]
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
        array = render("model_data.h", prefix, data=data, encoding=self.dataset.encoding)
        return {f"{prefix}.tflite": data, f"{prefix}_data.h": array.encode()}, figures

    def _c(self) -> tuple[Files, Figures]:
        dataset, prefix, data = self.dataset, self.options.prefix, self.data
        sources = c_source.model_files(
            data, self.architecture, dataset.class_names, prefix, dataset.encoding
        )
        images = dataset.validation.images[: None if self._affords(dataset.validation) else SAMPLE]
        if compiler := host.compiler():
            scores = host.scores(sources, prefix, images, [*compiler, "-O2"])
            runner = Runner(data, reference=True)
            scale, zero = runner.output["quantization"]
            expected = self.val_logits if len(images) > SAMPLE else runner.logits(images)
            if not np.array_equal(scores, np.rint(expected / scale + zero)):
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
            "compiled_images": len(images) if compiler else 0,
        }

    def _affords(self, split: Split) -> bool:
        return self.architecture.macs(self.dataset.task) * len(split) <= PLAIN_MACS

    def _logits(self, split: Split) -> Array:
        """From the ONNX or TFLite file, in the runtime that its figures for this split are of."""
        if self.options.form == "onnx":
            return onnx_form.runner(self.data)[1](split.images)
        plain = self.options.in_c and self._affords(split)
        return Runner(self.data, reference=plain).logits(split.images)

    def _measure(self, logits: Array, split: Split) -> Figures:
        answers = logits.argmax(axis=1)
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
