"""The worker's request loop: one JSON line per request and response, with arrays in files."""

from __future__ import annotations

import json
import math
import os
import queue
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .termination import kill_process_tree


class RequestHandler:
    """Has one public method per request, whose return value is the response.

    `train_reference` and `test_reference` are return values of `WorkerProcess.write_data`.
    """

    def __init__(self, tool: str) -> None:
        from . import base  # imported here, so that a missing library becomes an error response

        self._base, self._adapter_class = base, base.get_adapter_class(tool)
        self._steps: base.FineTuningSteps | None = None

    def create_adapter(self, config: list[Any]) -> None:
        self._adapter = self._adapter_class(self._base.AdapterConfig(*config))

    def run_search(
        self,
        train_reference: Any,
        test_reference: Any,
        seconds: float,
        initial_params: Any,
        is_standalone: bool,
    ) -> Any:
        self._search_result = self._adapter.run_search(
            self._read_data(train_reference), seconds, initial_params, is_standalone
        )
        return self._save_result(
            self._search_result, test_reference and self._read_data(test_reference).X
        )

    def start_fine_tuning(
        self,
        train_reference: Any,
        test_reference: Any,
        seconds: float,
        initial_params_list: list[Any],
    ) -> Any:
        """Run the first fine-tuning step. `seconds` is the budget for all steps."""
        deadline, self._X_test = time.monotonic() + seconds, self._read_data(test_reference).X
        self._steps = self._generate_steps(
            self._read_data(train_reference),
            initial_params_list,
            lambda: max(deadline - time.monotonic(), 0.1),
        )
        return self.run_next_step(None)

    def run_next_step(self, loss: Any) -> Any:
        """Report the previous step's `loss` and run the next step. Return None if there is none."""
        try:
            return self._steps and self._save_result(self._steps.send(loss), self._X_test)
        except StopIteration:
            return None

    def predict(self, model_directory: str, test_reference: Any) -> str:
        return self._write_predictions(
            self._adapter.load_model(Path(model_directory)), self._read_data(test_reference).X
        )

    def _generate_steps(
        self, data: Any, initial_params_list: list[Any], get_remaining_seconds: Callable[[], float]
    ) -> Any:
        """Fit each of `initial_params_list`, then fine-tune from the one with the lowest loss."""
        best_result, best_loss = self._search_result, math.inf
        for params in initial_params_list:
            result = self._adapter.fit_initial_params(
                data, best_result.family, params, get_remaining_seconds()
            )
            if result is not None and (loss := (yield result)) < best_loss:
                best_result, best_loss = result._replace(loss=loss), loss
        yield from self._adapter.fine_tune(data, best_result, get_remaining_seconds)

    def _save_result(self, result: Any, X: Any) -> dict[str, Any]:
        """Write the model and its predictions for `X` to files, and return the response."""
        model_directory = tempfile.mkdtemp()
        self._adapter.save_model(result.model, Path(model_directory))
        predictions_path = None if X is None else self._write_predictions(result.model, X)
        config = json.loads(json.dumps(result.config, default=_to_json_value))
        metadata = {"family": result.family, "config": config}
        return {
            **metadata,
            "model_directory": model_directory,
            "predictions_path": predictions_path,
        }

    def _write_predictions(self, model: Any, X: Any) -> str:
        import numpy as np

        with tempfile.NamedTemporaryFile(suffix=".npy", delete=False) as file:
            np.save(file, np.asarray(self._adapter.predict(model, X), dtype=np.float64))
        return file.name

    def _read_data(self, reference: dict[str, Any]) -> Any:
        import numpy as np

        with np.load(reference["path"]) as arrays:
            return self._base.LabeledData(
                self._base.to_dataframe(arrays["X"], reference["columns"]), arrays["y"]
            )


def _to_json_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _read_requests(descriptor: int, requests: queue.Queue[str]) -> None:
    with os.fdopen(descriptor) as lines:
        for line in lines:
            requests.put(line)
    kill_process_tree(os.getpid())  # end of file means that the parent has exited


def main() -> None:
    # The tools write to stdout and their subprocesses read stdin, so the protocol uses duplicates.
    request_descriptor, responses = os.dup(0), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[str] = queue.Queue()
    threading.Thread(
        target=_read_requests, args=(request_descriptor, requests), daemon=True
    ).start()
    handler = None
    while True:
        try:
            # Created before the first request, so the tool is imported while the parent reads data.
            handler = handler or RequestHandler(sys.argv[1])
            method_name, arguments = json.loads(requests.get())
            response = {"result": getattr(handler, method_name)(**arguments)}
        except Exception as error:
            traceback.print_exc()
            response = {"error": f"{type(error).__name__}: {error}"}
            response["is_import_error"] = handler is None and isinstance(error, ImportError)
        print(json.dumps(response), file=responses)
        if handler is None:
            return


if __name__ == "__main__":
    main()
