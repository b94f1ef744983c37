"""A model in each form. Every figure comes from running what will be written."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from mnistsearch import training
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.datasets import Dataset, Split
from mnistsearch.export import c_source, flatbuffer, host, isolated, pruning
from mnistsearch.export.litert import Runner
from mnistsearch.export.lowering import lower
from mnistsearch.export.options import Options
from mnistsearch.export.quantising import quantise
from mnistsearch.export.tuning import fine_tune
from searchspace import Architecture, ram

#: The most validation accuracy that quantising may cost before fine-tuning steps in.
TOLERANCE = 0.002
#: The plain kernels and the C form score a whole split only within this many multiply-adds.
PLAIN_MACS = 10**10
#: Beyond that, and in TFLite Micro, this many images are compared.
SAMPLE = 64

Say = Callable[[str], None]


class Form:
    """A model made ready to write. Only `finish` reads the test split."""

    #: The model's file, or for the C form the TFLite file that it comes from.
    data: bytes
    #: On validation, in the runtime that the figures are of, and in the worst one tried.
    accuracy: float
    least_accuracy: float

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
        """Prune and quantise. Fine-tuning aims for the accuracy `wanted`, if that is higher."""
        if obstacle := options.obstacle(architecture):
            raise InputError(obstacle)
        self.architecture, self.dataset, self.options = architecture, dataset, options
        self.say, self.figures = say, dict[str, Any]()
        if options.prune:
            say(
                f"Zeroing {options.prune:.0%} of the weights, which makes nothing smaller: "
                "`mnistsearch refine --prune-to N` removes channels."
            )
            self.figures["unpruned_val_accuracy"] = training.score(model, dataset.validation)[0]
            model = pruning.prune(model, options.prune, dataset.train)
        self.data = training.save(model)
        self.model = training.load(self.data)
        self.float_accuracy = training.score(self.model, dataset.validation)[0]
        self.accuracy = self.least_accuracy = self.float_accuracy
        if options.quantises:
            self._quantise(max(self.float_accuracy - TOLERANCE - 1e-9, wanted))
        elif options.floats:
            self.data = isolated.float_tflite(self.data)
            self.accuracy = self.least_accuracy = self._score(self.data, dataset.validation)

    def finish(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        """The files by name, and the figures that describe them."""
        dataset, options = self.dataset, self.options
        float_test = training.score(self.model, dataset.test)[0]
        files, figures = {f"{options.prefix}.keras": self.data}, {"test_accuracy": float_test}
        if options.form != "keras":
            files, figures = self._c() if options.form == "c" else self._tflite()
        kernels = [kernel.numpy() for kernel in pruning.kernels(self.model)]
        return files, {
            "form": options.form,
            "dtype": "int8" if options.quantises else "float32",
            "architecture": str(self.architecture),
            "params": self.model.count_params(),
            "macs": self.architecture.macs(dataset.task),
            "val_accuracy": self.accuracy,
            **figures,
            "float_val_accuracy": self.float_accuracy,
            "float_test_accuracy": float_test,
            "pruned": options.prune,
            "weights": sum(kernel.size for kernel in kernels),
            "nonzero_weights": sum(int(np.count_nonzero(kernel)) for kernel in kernels),
            **self.figures,
            "dataset": dataset.name,
            "class_names": list(dataset.class_names),
            "preparation": dataset.preparation,
        }

    def _quantise(self, goal: float) -> None:
        train, validation = self.dataset.train, self.dataset.validation
        network = quantise(lower(self.model), train.images)
        self.least_accuracy = -1

        def consider(data: bytes) -> bool:
            """Keep the file if it is the best so far, in the worse of LiteRT's two kernel sets."""
            plain, usual = (self._score(data, validation, plain) for plain in (True, False))
            if better := min(plain, usual) > self.least_accuracy:
                self.data, self.least_accuracy = data, min(plain, usual)
                self.accuracy = plain if self.options.form == "c" else usual
                if self._affords(validation):
                    self.figures["device_val_accuracy"] = plain
            return better

        consider(flatbuffer.write(network))
        self.figures.update(untuned_val_accuracy=self.accuracy, fine_tuned=False)
        if self.options.fine_tune and self.least_accuracy < goal:
            self.say(
                f"Quantising takes {self.float_accuracy:.2%} to {self.least_accuracy:.2%}; "
                "fine-tuning"
            )
            teacher = training.logits(self.model, train.images)
            for tuned in fine_tune(network, train, teacher, sparse=bool(self.options.prune)):
                self.figures["fine_tuned"] |= consider(flatbuffer.write(tuned))
                if self.least_accuracy >= goal:
                    break
        if (cost := self.float_accuracy - self.least_accuracy) > TOLERANCE + 1e-9:
            self.say(f"Quantising costs {100 * cost:.2f} points on {len(validation):,} images.")

    def _tflite(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        prefix, data = self.options.prefix, self.data
        figures: dict[str, Any] = {
            "test_accuracy": self._score(data, self.dataset.test),
            "file_bytes": len(data),
            "ops": flatbuffer.operators(data),
            "arena_bytes": None,
        }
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

    def _c(self) -> tuple[dict[str, bytes], dict[str, Any]]:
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
            "test_accuracy": self._score(data, dataset.test, plain=True),
            "ram_bytes": ram(self.architecture, dataset.task),
            "compiled_images": len(images) if compiler else 0,
        }

    def _affords(self, split: Split) -> bool:
        return self.architecture.macs(self.dataset.task) * len(split) <= PLAIN_MACS

    def _score(self, tflite: bytes, split: Split, plain: bool = False) -> float:
        scores = Runner(tflite, reference=plain and self._affords(split)).scores(split.images)
        return float(np.mean(scores.argmax(axis=1) == split.labels))
