"""The registry of learners, and the validation of the `learners` and `device` parameters."""

from collections.abc import Iterable, Mapping

from foretaste.exceptions import SettingError, import_optional, suggest_names
from foretaste.learners.base import Learner
from foretaste.learners.catboost import CatBoostLearner
from foretaste.learners.forest import ForestLearner
from foretaste.learners.kernel import KernelLearner
from foretaste.learners.lightgbm import LightGBMLearner
from foretaste.learners.linear import LinearLearner
from foretaste.learners.mlp import MLPLearner
from foretaste.learners.neighbors import NeighborsLearner
from foretaste.learners.xgboost import XGBoostLearner, check_cuda_support

_ALL_LEARNERS: tuple[Learner, ...] = (
    LightGBMLearner(),
    XGBoostLearner(),
    CatBoostLearner(),
    LinearLearner(),
    ForestLearner(),
    KernelLearner(),
    NeighborsLearner(),
    MLPLearner(),
)
LEARNERS = {learner.name: learner for learner in _ALL_LEARNERS}
DEFAULT_LEARNERS = ("lightgbm", "linear", "forest", "kernel", "mlp")
DEVICES = ("cpu", "cuda")
# LightGBM's wheels have no CUDA support, and CatBoost cannot stop at a deadline on a GPU.
_GPU_LEARNER = "xgboost"
_OPTIONAL_LEARNERS = ("xgboost", "catboost")


def resolve_learners(names: Iterable[str] | str | None, device: str = "cpu") -> dict[str, Learner]:
    """Return the learners for `names`, by name, configured for `device`."""
    if device not in DEVICES:
        raise SettingError(f"device={device!r} is not supported. {suggest_names(device, DEVICES)}")
    if names is None:
        names = DEFAULT_LEARNERS if device == "cpu" else (*DEFAULT_LEARNERS, _GPU_LEARNER)
    if isinstance(names, Mapping):
        raise SettingError(
            f"learners takes no hyperparameters. Pass a list of names: learners={list(names)!r}."
        )
    selected = (
        list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    )
    if not selected:
        raise SettingError(
            f"learners is empty. Choose from {', '.join(LEARNERS)}, or pass learners=None."
        )
    for name in selected:
        if not isinstance(name, str) or name not in LEARNERS:
            raise SettingError(f"There is no learner {name!r}. {suggest_names(name, LEARNERS)}")
    learners = {name: LEARNERS[name] for name in selected}
    if device == "cuda":
        if _GPU_LEARNER not in learners:
            raise SettingError(
                f"Only {_GPU_LEARNER} supports device='cuda', but learners={selected!r}. "
                f"Add {_GPU_LEARNER!r} to learners, or use device='cpu'."
            )
        check_cuda_support()
        learners[_GPU_LEARNER] = XGBoostLearner(device)
    for name in learners:
        if name in _OPTIONAL_LEARNERS:
            import_optional(name)
    return learners
