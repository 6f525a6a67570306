"""Gibbs steps for the annotators, given how often each voted for each class on rows of each impression.

Their confusion matrices are integrated out while the pooled parameters move, and are drawn afterwards.
"""

from math import lgamma

import numpy as np
from numba.extending import register_jitable

from bayes_svm.arrays import Array
from bayes_svm.calibration.annotators.state import State
from bayes_svm.mcmc.metropolis import accepts
from bayes_svm.models.priors import EASE_PRIOR, LOG_CONCENTRATION_PRIOR, SKILL_VARIANCE_PRIOR, TRUSTED_SKILL_PRIOR
from bayes_svm.runtime.jit import compiled

SELDOM = 1 / 6  # The share of steps that move the costly parameters, on which the results depend little.
BLIND_SHARE, BLIND_SD = 0.1, 0.5  # Of the moves; in logits, about as far as a skill is ever left behind.
LONGEST_DRIFT = 3.0  # In sds. From a longer step there is no likely way back, so a chain would stay in the tail.
MOST_LOG_ODDS = 30.0  # Keeps both shapes of a Beta above 0.
STRIDE_RANGE, LONGEST_STRIDE = 3.0, 1.2  # Strides are even up to the first and cut to the second, so most are that.
CONCENTRATION_STEPS = (-1.0, 0.3)  # In powers of ten. Steps of many sizes suit few votes and many, with no tuning.
STIRLING_FROM = 10  # From here Stirling's series is right to eight digits, and twice as fast as lgamma.

_accepts = register_jitable(accepts)


@compiled
def update_annotators(state: State, crowd: int, rng: np.random.Generator) -> None:
    annotators, classes = state.right_odds.shape
    right, total = np.zeros((annotators, classes)), np.zeros((annotators, classes))
    for a, k in np.ndindex(annotators, classes):
        right[a, k] = state.counts[a, k, k]
        for vote in range(classes):
            total[a, k] += state.counts[a, k, vote]
    pooled, alone = (0.0, state.skill_sd[0]), np.zeros(classes)
    for a in range(annotators):
        ease, prior = (state.ease, pooled) if a < crowd else (alone, TRUSTED_SKILL_PRIOR)
        state.skill[a] = _moved(state.skill[a], ease, right[a], total[a], state.concentration[a], prior, rng)
    for k in range(classes):
        of_class = right[:crowd, k].copy(), total[:crowd, k].copy()
        state.ease[k] = _moved(state.ease[k], state.skill[:crowd], *of_class, state.concentration[0], EASE_PRIOR, rng)
    _recentre_and_rescale(state.skill[:crowd], state.ease, state.skill_sd, rng)
    if rng.random() < SELDOM:
        _update_concentration(state, right, total, crowd, rng)
        if classes > 2:
            _update_typical_mistakes(state, rng)
    _draw_confusions(state, right, total, crowd, rng)


@compiled
def beta_shapes(log_odds: float, concentration: float) -> tuple[float, float]:
    odds = np.exp(min(max(log_odds, -MOST_LOG_ODDS), MOST_LOG_ODDS))
    return concentration * odds / (1 + odds), concentration / (1 + odds)


@compiled
def is_accepted(log_target_ratio: float, log_proposal_ratio: float, rng: np.random.Generator) -> bool:
    return _accepts(log_target_ratio, log_proposal_ratio, -rng.standard_exponential())


@compiled
def random_stride(rng: np.random.Generator) -> float:
    """The share of Newton's step to take. About 1 suits a normal posterior, and less gets out of a tail."""
    return min(STRIDE_RANGE * (1 - rng.random()), LONGEST_STRIDE)


@compiled
def _log_rising(x: float, count: float) -> float:
    """log x(x + 1)…(x + count − 1)."""
    if count < 2:
        return np.log(x) if count else 0.0
    if x < STIRLING_FROM:
        return lgamma(x + count) - lgamma(x)
    end = x + count
    corrections = (1 / end - 1 / x) / 12 - (1 / end**3 - 1 / x**3) / 360
    return (end - 0.5) * np.log(end) - (x - 0.5) * np.log(x) - count + corrections


@compiled
def _effect_density(
    effect: float, others: Array, right: Array, total: Array, concentration: float, prior: tuple[float, float]
) -> tuple[float, float, float]:
    """Of a skill or an ease, from beta-binomial counts; with a quasi-likelihood's Newton step and curvature."""
    curvature = prior[1] ** -2
    slope = (prior[0] - effect) * curvature
    value = slope * (effect - prior[0]) / 2
    for j in range(len(others)):
        if total[j]:
            alpha, beta = beta_shapes(effect + others[j], concentration)
            value += _log_rising(alpha, right[j]) + _log_rising(beta, total[j] - right[j])
            weight, mean = (concentration + 1) / (concentration + total[j]), alpha / concentration
            slope += weight * (right[j] - total[j] * mean)
            curvature += weight * total[j] * mean * (1 - mean)
    longest = LONGEST_DRIFT / np.sqrt(curvature)
    return value, min(max(slope / curvature, -longest), longest), curvature


@compiled
def _moved(
    effect: float,
    others: Array,
    right: Array,
    total: Array,
    concentration: float,
    prior: tuple[float, float],
    rng: np.random.Generator,
) -> float:
    """A Langevin move that would leave a normal posterior as it is; or a blind one, which gets out of a long tail."""
    stride, normal = random_stride(rng), rng.standard_normal()
    variance = stride * (2 - stride)
    value, step, curvature = _effect_density(effect, others, right, total, concentration, prior)
    blind = rng.random() < BLIND_SHARE
    new = effect + (BLIND_SD * normal if blind else stride * step + normal * np.sqrt(variance / curvature))
    new_value, back, new_curvature = _effect_density(new, others, right, total, concentration, prior)
    surprise = (effect - new - stride * back) ** 2 * new_curvature / variance
    log_ratio = 0.0 if blind else (normal**2 - surprise + np.log(new_curvature / curvature)) / 2
    return new if is_accepted(new_value - value, log_ratio, rng) else effect


@compiled
def _recentre_and_rescale(skill: Array, ease: Array, skill_sd: Array, rng: np.random.Generator) -> None:
    """The votes cannot tell every skill from every ease, so only the priors judge a shift between them."""
    of_skill, of_ease = skill_sd[0] ** -2, EASE_PRIOR[1] ** -2
    precision = len(skill) * of_skill + len(ease) * of_ease
    shift = (of_skill * skill.sum() - of_ease * (ease - EASE_PRIOR[0]).sum()) / precision
    shift += rng.standard_normal() / np.sqrt(precision)
    skill -= shift
    ease += shift
    shape, scale = SKILL_VARIANCE_PRIOR
    skill_sd[0] = np.sqrt((scale + np.sum(skill**2) / 2) / rng.standard_gamma(shape + len(skill) / 2))


@compiled
def _concentration_density(state: State, right: Array, total: Array, crowd: int, concentration: float) -> float:
    value = -0.5 * ((np.log(concentration) - LOG_CONCENTRATION_PRIOR[0]) / LOG_CONCENTRATION_PRIOR[1]) ** 2
    for a, k in np.ndindex(crowd, len(state.ease)):
        if total[a, k]:
            wrong = total[a, k] - right[a, k]
            alpha, beta = beta_shapes(state.skill[a] + state.ease[k], concentration)
            value += _log_rising(alpha, right[a, k]) + _log_rising(beta, wrong)
            value -= _log_rising(concentration, total[a, k]) + _log_rising(concentration, wrong)
            for vote in range(len(state.ease)):
                if vote != k:
                    value += _log_rising(concentration * state.typical_mistakes[k, vote], state.counts[a, k, vote])
    return value


@compiled
def _update_concentration(state: State, right: Array, total: Array, crowd: int, rng: np.random.Generator) -> None:
    old = state.concentration[0]
    new = old * np.exp(rng.standard_normal() * 10 ** rng.uniform(*CONCENTRATION_STEPS))
    gain = _concentration_density(state, right, total, crowd, new)
    gain -= _concentration_density(state, right, total, crowd, old)
    if is_accepted(gain, 0.0, rng):
        state.concentration[:crowd] = new


@compiled
def _update_typical_mistakes(state: State, rng: np.random.Generator) -> None:
    """It is conjugate given how many mistakes came from it, and not from repeating oneself (Teh et al., 2006)."""
    annotators, classes = state.right_odds.shape
    for k in range(classes):
        for vote in range(classes):
            fresh = 0
            for a in range(annotators * (vote != k)):
                weight = state.concentration[a] * state.typical_mistakes[k, vote]
                for earlier in range(state.counts[a, k, vote]):
                    fresh += rng.random() * (weight + earlier) < weight
            state.typical_mistakes[k, vote] = rng.standard_gamma(1.0 + fresh) * (vote != k)
        shares = state.typical_mistakes[k]
        shares /= shares.sum()


@compiled
def _log_gamma_draw(shape: float, rng: np.random.Generator) -> float:
    """A small shape's draw would underflow."""
    if shape >= 1:
        return np.log(rng.standard_gamma(shape))
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential() / shape


@compiled
def _draw_confusions(state: State, right: Array, total: Array, crowd: int, rng: np.random.Generator) -> None:
    annotators, classes = state.right_odds.shape
    for a, k in np.ndindex(annotators, classes):
        concentration, logs = state.concentration[a], state.log_mistakes[a, k]
        alpha, beta = beta_shapes(state.skill[a] + state.ease[k] * (a < crowd), concentration)
        wrong = total[a, k] - right[a, k]
        state.right_odds[a, k] = _log_gamma_draw(alpha + right[a, k], rng) - _log_gamma_draw(beta + wrong, rng)
        if classes > 2:
            top, mass = -np.inf, 0.0
            for vote in range(classes):
                shape = concentration * state.typical_mistakes[k, vote] + state.counts[a, k, vote]
                logs[vote] = -np.inf if vote == k else _log_gamma_draw(shape, rng)
                top = max(top, logs[vote])
            for vote in range(classes):
                mass += np.exp(logs[vote] - top)
            for vote in range(classes):
                logs[vote] -= top + np.log(mass)
