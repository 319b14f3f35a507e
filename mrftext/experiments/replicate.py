"""One replicate: draw a stack of fields, and fit growing prefixes of it with every estimator.

A replicate's random stream depends only on the seed, the setting's name and the replicate's index. So its
result is independent of the worker that runs it and of the order of execution, and it can be repeated.
"""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before `_THREAD_POOLS` is created)
from threadpoolctl import ThreadpoolController

import mrftext
from mrftext._arguments import Array
from mrftext.errors import ConvergenceError, InfeasibleError, MRFError, NoEstimateError
from mrftext.experiments.estimators import IncrementalBlockEstimator, IncrementalEstimator, create_estimator
from mrftext.experiments.study import Setting
from mrftext.simulation.sampling import Sampler, choose_sampler, sample

#: The number of fields that the figures show from each model.
IMAGE_COUNT = 3
#: These are also the column names of ``timings.csv``.
STAGES = ("choosing", "drawing", "fitting", "information", "pictures")
_STATUS_BY_ERROR_TYPE = {
    NoEstimateError: "no estimate",
    ConvergenceError: "not converged",
    InfeasibleError: "infeasible",
}
_EXACT_MLE_MESSAGE = (
    "a study supports only the exact MLE, which requires a narrow lattice or the Ising model on a torus"
)
#: Controls the libraries that are loaded at this point. Finding them takes milliseconds, so it is done once.
_THREAD_POOLS = ThreadpoolController()


class SamplingPlan(NamedTuple):
    """A setting, the arguments of its `Sampler`, and the CPU time that their selection took."""

    setting: Setting
    method: str
    sweep_count: int
    starts: Array | None
    selection_seconds: float


class ReplicateTask(NamedTuple):
    """The input that a worker needs to run one replicate."""

    plan: SamplingPlan
    replicate_index: int
    seed: int
    version: str


class ReplicateResult(NamedTuple):
    """The output of one replicate.

    Every attribute is an array, so that it can be saved without pickling. The attribute names are the keys
    of the stored ``.npz`` file.

    Attributes
    ----------
    estimates : ndarray of shape (estimators, field counts, parameters)
        NaN where there is no estimate.
    status : ndarray of shape (estimators, field counts)
        ``"ok"``, ``"no estimate"``, ``"not converged"`` or ``"infeasible"``.
    statistics : ndarray of shape (fields, parameters)
    scores : ndarray of shape (estimators, scored fields, parameters)
        The gradient of each objective at the true parameters. NaN for the full likelihood.
    curvature : ndarray of shape (estimators, parameters, parameters)
        Its negative Hessian, averaged over the scored fields.
    pictures, refits : ndarray
        For replicate 0 only: its first `IMAGE_COUNT` fields, and draws from its fitted models, with the
        leading axes (estimators, ``refit_pictures``, draws). A failed draw is filled with −1.
    sampler : ndarray of str
        A description of the sampler.
    seconds : ndarray
        The CPU time of each of the `STAGES`.
    version : ndarray of str
        The version of mrftext that computed the replicate.
    """

    estimates: Array
    status: Array
    statistics: Array
    scores: Array
    curvature: Array
    pictures: Array
    refits: Array
    sampler: Array
    seconds: Array
    version: Array


def create_sampling_plan(setting: Setting) -> SamplingPlan:
    """Select a sampler and run each estimator on one field, so that an infeasible `setting` fails early."""
    model = setting.model
    stage_seconds = dict.fromkeys(STAGES, 0.0)
    with _time_stage("choosing", stage_seconds):
        try:
            sampler = choose_sampler(model, setting.fields[-1], workers=1)
        except MRFError as error:
            raise ValueError(f"setting {setting.name!r} cannot be sampled: {error}") from error
        pilot_fields = sampler.sample(1, rng=0, workers=1)
        for name in setting.estimators:
            try:
                with suppress(NoEstimateError, ConvergenceError):
                    estimator = create_estimator(name, model, pilot_fields, model.statistics(pilot_fields))
                    estimator.estimate_parameters(1, None)
            except InfeasibleError as error:
                cause = _EXACT_MLE_MESSAGE if name == "mle" else error
                raise ValueError(f"setting {setting.name!r} cannot use {name}: {cause}") from error
    return SamplingPlan(setting, sampler.method, sampler.sweeps, sampler.starts, stage_seconds["choosing"])


def create_replicate_rng(seed: int, setting_name: str, replicate_index: int) -> np.random.Generator:
    """Return the generator of one replicate. Its first use is to draw the replicate's fields."""
    name_hash = int.from_bytes(hashlib.sha256(setting_name.encode()).digest()[:16])
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(name_hash, replicate_index)))


def run_replicate(task: ReplicateTask) -> ReplicateResult:
    """Draw and fit one replicate."""
    if task.version != mrftext.__version__:
        raise OSError(f"a worker has mrftext {mrftext.__version__}, but the study runs on {task.version}")
    plan = task.plan
    setting = plan.setting
    model = setting.model
    sampler = Sampler(model.polynomial, plan.method, plan.sweep_count, plan.starts)
    rng = create_replicate_rng(task.seed, setting.name, task.replicate_index)
    stage_seconds = dict.fromkeys(STAGES, 0.0) | {"choosing": plan.selection_seconds}
    with _time_stage("drawing", stage_seconds):
        fields = sampler.sample(setting.fields[-1], rng=rng, workers=1)
    with _time_stage("information", stage_seconds):
        statistics = model.statistics(fields)
        scores, curvature = _compute_scores(setting, fields, statistics)
    with _time_stage("fitting", stage_seconds):
        estimates, status = _compute_estimates(setting, fields, statistics)
    with _time_stage("pictures", stage_seconds):
        has_images = task.replicate_index == 0 and len(model.sites.shape) == 2
        images = fields[: IMAGE_COUNT if has_images else 0].copy()
        refit_images = _sample_fitted_models(setting, estimates, rng) if has_images else np.empty(0)
    return ReplicateResult(
        estimates=estimates,
        status=status,
        statistics=statistics,
        scores=scores,
        curvature=curvature,
        pictures=images,
        refits=refit_images,
        sampler=np.array(str(sampler)),
        seconds=np.array(list(stage_seconds.values())),
        version=np.array(task.version),
    )


def _compute_estimates(setting: Setting, fields: Array, statistics: Array) -> tuple[Array, Array]:
    """Return `ReplicateResult.estimates` and `ReplicateResult.status`."""
    status = np.empty((len(setting.estimators), len(setting.fields)), "U13")
    estimates = np.full((*status.shape, len(setting.model.names)), np.nan)
    for estimator_index, name in enumerate(setting.estimators):
        estimator = create_estimator(name, setting.model, fields, statistics)
        theta = None
        for count_index, field_count in enumerate(setting.fields):
            theta, status[estimator_index, count_index] = _fit_prefix(estimator, field_count, theta)
            if theta is not None:
                estimates[estimator_index, count_index] = theta
    return estimates, status


def _fit_prefix(
    estimator: IncrementalEstimator, field_count: int, start: Array | None
) -> tuple[Array | None, str]:
    """Return an estimate and its status. If the warm `start` fails, retry from a cold start."""
    if start is not None:
        with suppress(MRFError):
            return estimator.estimate_parameters(field_count, start), "ok"
    try:
        return estimator.estimate_parameters(field_count, None), "ok"
    except MRFError as error:
        return None, next(
            status for error_type, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type)
        )


def _compute_scores(setting: Setting, fields: Array, statistics: Array) -> tuple[Array, Array]:
    """Return `ReplicateResult.scores` and `ReplicateResult.curvature`."""
    theta = setting.model.theta
    estimator_count = len(setting.estimators)
    scores = np.full((estimator_count, setting.scored_fields, len(theta)), np.nan)
    curvature = np.zeros((estimator_count, len(theta), len(theta)))
    for estimator_index, name in enumerate(setting.estimators if setting.scored_fields else ()):
        estimator = create_estimator(name, setting.model, fields, statistics)
        if isinstance(estimator, IncrementalBlockEstimator):
            evaluations = [estimator.evaluate_objective(k, theta) for k in range(setting.scored_fields)]
            scores[estimator_index] = [each.gradient for each in evaluations]
            curvature[estimator_index] = np.mean([each.information for each in evaluations], axis=0)
    return scores, curvature


def _sample_fitted_models(setting: Setting, estimates: Array, rng: np.random.Generator) -> Array:
    """Return `ReplicateResult.refits`."""
    model = setting.model
    thetas = estimates[:, [setting.fields.index(field_count) for field_count in setting.refit_pictures]]
    draws = np.full((*thetas.shape[:2], IMAGE_COUNT, *model.sites.shape), -1, np.int8)
    for index in map(tuple, np.argwhere(np.isfinite(thetas).all(axis=2))):
        with suppress(MRFError):  # an inaccurate estimate may give a model on which no sampler converges
            fitted_model = model.with_params(**dict(zip(model.names, thetas[index])))
            draws[index] = sample(fitted_model, IMAGE_COUNT, rng=rng, workers=1)
    return draws


@contextmanager
def _time_stage(name: str, stage_seconds: dict[str, float]) -> Iterator[None]:
    """Add the CPU time of the block to ``stage_seconds[name]``.

    BLAS is limited to one thread, because the order of a threaded sum affects its rounding.
    """
    start_time = time.thread_time()
    with _THREAD_POOLS.limit(limits=1):
        yield
    stage_seconds[name] += time.thread_time() - start_time
