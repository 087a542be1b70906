"""Whose taste a group's choices followed: a Bayesian discrete choice model, on arrays only.

Member u has a distribution q(u,i) ∝ (10 + rank(u,i))^−a over items. The group chooses item i at a
rate proportional to (Σ w(u)·q(u,i))^(c/a), and w is the influence. With a = c, one random member
decides each choice. As a falls toward 0, the group takes a weighted average of log ranks.
Both exponents are inferred. Popularity is one more row of q, and some choices are uniform noise.
The posterior is a Laplace approximation, found by Fisher scoring.
"""

from typing import Literal, NamedTuple

import numpy as np

from evenhand.data.interaction_matrix import InteractionMatrix
from evenhand.utils.arrays import Bools, Floats, Ints

type InfluenceUse = Literal["predict", "compensate"]

INTERVAL_LEVEL = 0.9
MAX_MEMBER_COUNT = 500  # The time is cubic in the member count.
MIN_CHOICE_COUNT = 3
"""With fewer distinct choices, no leader is named and no member is compensated."""

_MAX_COMPENSATION = 2.0
_COMPENSATION_RAMP = (0.75, 0.95)  # the posterior probabilities for none, and for all of it
_SAMPLE_COUNT, _MAX_STEP_COUNT, _TOLERANCE = 2000, 50, 1e-3
_RATE_ITERATION_COUNT = 12
_SEEN_AVAILABILITY = 0.5  # a factor for each member who has already seen the item
_HEAD_ITEM_COUNT, _TAIL_ITEM_COUNT = 1000, 1000
_RANK_OFFSET, _MAX_RATE = 10, 50.0
# Scores only approximate a taste, so a log weight has an error that more choices do not reduce.
_MODEL_ERROR_RATIO = 0.4  # of the prior SD
# Normal priors of the last four parameters: logit(popularity), logit(noise), log a and log c.
_SHARED_PRIOR_MEANS = (-2.0, -3.0, 0.4, 0.5)
_SHARED_PRIOR_SDS = (1.5, 1.5, 0.5, 0.5)


class Influence(NamedTuple):
    """The posterior of the members' shares of influence, which sum to 1."""

    mean: Floats
    low: Floats  # the bounds of the central credible interval of `INTERVAL_LEVEL`
    high: Floats
    lead_probabilities: Floats  # that the member's share is the largest
    excess_probabilities: Floats  # that it exceeds the geometric mean of the shares
    has_history: Bools  # if not, the member's share comes from the prior
    background: float | None  # the share of popularity and noise; None without evidence
    choice_count: int  # distinct items

    @property
    def is_mostly_background(self) -> bool:
        """Whether most choices follow no member."""
        return (self.background or 0) > 0.5

    @property
    def is_informative(self) -> bool:
        """Whether the evidence can support a claim about any member."""
        has_data = self.choice_count >= MIN_CHOICE_COUNT and bool(self.has_history.sum() > 1)
        return has_data and not self.is_mostly_background

    def find_leader(self) -> int | None:
        """Return the index of the member who very probably has the largest share, if any."""
        index = int(self.lead_probabilities.argmax())
        is_confident = self.lead_probabilities[index] >= INTERVAL_LEVEL
        return index if is_confident and self.is_informative and self.has_history[index] else None

    def get_weights(self, use: InfluenceUse) -> Floats:
        """Return the members' weights, which sum to 1.

        To compensate, a weight is inverse to the member's share, as far as the posterior is
        confident that the share is above or below the group's geometric mean.
        """
        if use == "predict":
            return self.mean
        certainties = np.maximum(self.excess_probabilities, 1 - self.excess_probabilities)
        exponents = np.interp(certainties, _COMPENSATION_RAMP, (0, 1))
        exponents *= self.has_history & self.is_informative
        ratios = np.exp(np.log(self.mean).mean()) / self.mean
        ratios = ratios.clip(1 / _MAX_COMPENSATION, _MAX_COMPENSATION) ** exponents
        return np.asarray(ratios / ratios.sum())


class _ChoiceData(NamedTuple):
    """The items of the likelihood. The first `choice_count` columns are the chosen ones."""

    log_scores: Floats  # a row for each member, and a last row for popularity
    multiplicities: Floats  # how many available items a column stands for
    choice_count: int


def _get_prior_sd(member_count: int) -> float:
    """Return the prior SD of a log weight. It grows so that one of many members can dominate."""
    return max(1.3, 0.9 + 0.25 * float(np.log(member_count)))


def _compute_log_scores(scores: Floats, is_seen: Bools) -> Floats:
    """Return −log(offset + rank) within each row. Ties share their mean rank.

    A seen item says nothing about a member's wish to choose it, and gets the others' mean.
    """
    keys = np.where(is_seen | np.isnan(scores), np.inf, -scores)
    ranks = [
        (ordered.searchsorted(row) + ordered.searchsorted(row, "right")) / 2
        for ordered, row in zip(np.sort(keys, axis=1), keys, strict=True)
    ]
    log_scores = -np.log1p(np.array(ranks) / _RANK_OFFSET)
    return np.asarray(np.where(is_seen, log_scores.mean(axis=0, where=~is_seen), log_scores))


def _build_choice_data(log_scores: Floats, seen_counts: Ints, choice_count: int) -> _ChoiceData:
    """Keep the chosen and the likeliest columns, and a systematic sample of the other ones."""
    order = choice_count + np.argsort(-log_scores[:, choice_count:].max(axis=0), kind="stable")
    head, tail = order[:_HEAD_ITEM_COUNT], order[_HEAD_ITEM_COUNT:]
    sample = tail[:: 1 + len(tail) // _TAIL_ITEM_COUNT]
    multiplicities = np.repeat(
        [1, len(tail) / max(1, len(sample))], [choice_count + len(head), len(sample)]
    )
    columns = np.concatenate([np.arange(choice_count), head, sample])
    multiplicities *= _SEEN_AVAILABILITY ** seen_counts[columns]
    return _ChoiceData(log_scores.take(columns, axis=1), multiplicities, choice_count)


def _compute_softmax(logits: Floats) -> Floats:
    values = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def _compute_sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def _compute_likelihoods(data: _ChoiceData, parameters: Floats) -> tuple[Floats, Floats]:
    """Return each column's choice probability, and the Jacobian of its log: parameters × items."""
    log_scores, multiplicities, _ = data
    shares = _compute_softmax(parameters[:-4])
    popularity, noise = _compute_sigmoid(parameters[-4:-2])
    inner, outer = np.exp(parameters[-2]), np.exp(parameters[-1] - parameters[-2])

    tastes = np.exp(inner * log_scores)
    tastes /= (tastes @ multiplicities)[:, None]
    deviations = log_scores - ((tastes * log_scores) @ multiplicities)[:, None]
    responsibilities = np.append(shares * (1 - popularity), popularity)[:, None] * tastes
    mixture = responsibilities.sum(axis=0) + np.finfo(np.float64).tiny
    responsibilities /= mixture
    log_mixture = np.log(mixture / mixture.max())
    signal = np.exp(outer * log_mixture)
    signal /= signal @ multiplicities
    uniform = 1 / multiplicities.sum()
    probabilities = (1 - noise) * signal + noise * uniform

    jacobian = np.zeros((len(parameters), len(mixture)))
    jacobian[:-4] = responsibilities[:-1] - np.outer(shares, 1 - responsibilities[-1])
    jacobian[-4] = responsibilities[-1]
    jacobian[-2] = inner * (responsibilities * deviations).sum(axis=0) - log_mixture
    jacobian[-1] = log_mixture
    jacobian -= (jacobian @ (signal * multiplicities))[:, None]
    jacobian *= outer * (1 - noise) * signal / probabilities
    jacobian[-3] = noise * (1 - noise) * (uniform - signal) / probabilities
    return probabilities, jacobian


def _compute_rates(probabilities: Floats, data: _ChoiceData) -> Floats:
    """Scale `probabilities` to Poisson rates, by the factor of maximum likelihood.

    Choices are drawn without replacement in an unknown order, so an item is among them with the
    probability 1 − exp(−rate).
    """
    count = data.choice_count
    unchosen_mass, factor = probabilities[count:] @ data.multiplicities[count:], float(count)
    for _ in range(_RATE_ITERATION_COUNT):
        rates = np.minimum(factor * probabilities[:count], _MAX_RATE)
        factor = np.sqrt(factor * (rates / np.expm1(rates)).sum() / unchosen_mass)
    return np.asarray(np.minimum(factor * probabilities, _MAX_RATE))


def _fit_posterior(data: _ChoiceData, prior_sd: float) -> tuple[Floats, Floats]:
    """Return the mode and the covariance matrix of the parameters."""
    member_count, choice_count = len(data.log_scores) - 1, data.choice_count
    prior_mean = np.append(np.zeros(member_count), _SHARED_PRIOR_MEANS)
    prior_precision = np.append(np.full(member_count, prior_sd), _SHARED_PRIOR_SDS) ** -2

    def evaluate_posterior(parameters: Floats) -> tuple[float, Floats, Floats]:
        probabilities, jacobian = _compute_likelihoods(data, parameters)
        rates, offset = _compute_rates(probabilities, data), parameters - prior_mean
        slopes, totals = rates / np.expm1(rates), rates * data.multiplicities
        value = np.log(-np.expm1(-rates[:choice_count])).sum() - totals[choice_count:].sum()
        value -= prior_precision @ offset**2 / 2
        gradient = jacobian @ np.append(slopes[:choice_count], -totals[choice_count:])
        gradient -= prior_precision * offset
        fisher_weights = totals * slopes
        jacobian -= (jacobian @ fisher_weights / fisher_weights.sum())[:, None]
        jacobian *= np.sqrt(fisher_weights)
        return value, gradient, jacobian @ jacobian.T + np.diag(prior_precision)

    mode, step_size = prior_mean, 1.0
    value, gradient, information = evaluate_posterior(mode)
    for _ in range(_MAX_STEP_COUNT):
        step = np.linalg.solve(information, gradient)
        if step @ gradient < _TOLERANCE:
            break
        candidate = mode + step * step_size / max(1, np.abs(step).max())
        if (result := evaluate_posterior(candidate))[0] > value:
            mode, (value, gradient, information) = candidate, result
            step_size = min(1.0, 1.5 * step_size)
        else:
            step_size /= 3
    return mode, np.linalg.inv(information)


def estimate_influence(
    scores: Floats,
    histories: InteractionMatrix,
    chosen: Ints,
    popularity: Floats,
) -> Influence:
    """Estimate each member's share of influence over a group's choices, deterministically.

    Args:
        scores: Members × items: the members' own scores, computed from `histories`. Only their
            ranks count.
        histories: A row for each member, without the `chosen` items.
        chosen: The indices of the chosen items. A repeated item counts once.
        popularity: A positive value for each item, proportional to its like count.
    """
    chosen, has_history = np.unique(chosen), histories.row_lengths > 0
    is_seen = histories.to_mask()[has_history]
    alternatives = np.setdiff1d(np.flatnonzero(~is_seen.all(axis=0)), chosen)
    prior_sd, background = _get_prior_sd(len(scores)), None
    mode, covariance = np.zeros(len(scores)), prior_sd**2 * np.eye(len(scores))
    if len(chosen) and len(alternatives):
        columns = np.append(chosen, alternatives)
        log_scores = _compute_log_scores(scores[np.ix_(has_history, columns)], is_seen[:, columns])
        log_popularity = np.log(popularity[columns] / popularity.max())
        data = _build_choice_data(
            np.vstack([log_scores, log_popularity]), is_seen.sum(axis=0)[columns], len(chosen)
        )
        parameters, fitted_covariance = _fit_posterior(data, prior_sd)
        mode[has_history] = parameters[:-4]
        covariance[np.ix_(has_history, has_history)] = fitted_covariance[:-4, :-4]
        background = float(1 - _compute_sigmoid(-parameters[-4:-2]).prod())
    covariance += (_MODEL_ERROR_RATIO * prior_sd) ** 2 * np.eye(len(scores))
    normals = np.random.default_rng(0).standard_normal((_SAMPLE_COUNT // 2, len(scores)))
    offsets = np.concatenate([normals, -normals]) @ np.linalg.cholesky(covariance).T
    # The shift keeps each weight's mean at its fitted value. Without it, the long upper tails of
    # many uncertain members would take share from a member whose weight is well determined.
    shares = _compute_softmax(mode - covariance.diagonal() / 2 + offsets)
    low, high = np.quantile(shares, [(1 - INTERVAL_LEVEL) / 2, (1 + INTERVAL_LEVEL) / 2], axis=0)
    lead_probabilities = np.bincount(shares.argmax(axis=1), minlength=len(scores)) / len(shares)
    log_weights = mode + offsets
    is_above = log_weights > log_weights.mean(axis=1, keepdims=True)
    return Influence(
        _compute_softmax(mode),  # Unlike the sample mean, it is equal for equal evidence.
        low,
        high,
        lead_probabilities,
        is_above.mean(axis=0),
        has_history,
        background,
        len(chosen),
    )
