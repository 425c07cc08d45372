"""Dataset fingerprints and fit records for the warm-start history directory."""

from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.fitting.input_validation import FitInputs, PreparedDataset
from foretaste.search.search_loop import SearchResult
from foretaste.warmstart.history import DatasetFingerprint, FitRecord, History, SelectedCandidate


def compute_fingerprint(inputs: FitInputs, prepared: PreparedDataset) -> DatasetFingerprint:
    meta_features = MetaFeatures.from_dataset(prepared.dataset, len(prepared.kept_rows))
    return DatasetFingerprint.from_columns(
        prepared.schema.source_names, inputs.target_name, meta_features
    )


def save_run_to_history(
    history: History, search_result: SearchResult, previous_search_seconds: float
) -> None:
    """Write the selected candidates and the search time to `history`, for later warm starts."""
    weights = search_result.ensemble.weights[1:].tolist()
    selected_candidates = [
        SelectedCandidate(result.trial.candidate, weight, result.relative_training_length)
        for result, weight in zip(search_result.pool, weights, strict=True)
        if weight
    ]
    if selected_candidates:
        selected_candidates.sort(key=lambda candidate: -candidate.weight)
        seconds = max(
            sum(result.estimated_seconds for result in search_result.history),
            previous_search_seconds,
        )
        record = FitRecord(
            history.fingerprint, tuple(selected_candidates), search_result.relative_loss, seconds
        )
        history.write_record(record, history.generate_record_path("fit"))
