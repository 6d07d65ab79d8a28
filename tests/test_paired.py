import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from harness import Scale
from harness.stats.paired import holm, paired

UNIT = Scale(0, 1)
seeds = st.integers(0, 1000)


def difference(before, after, scale=UNIT, groups=None):
    groups = np.arange(len(before)) if groups is None else np.array(groups)
    return paired(np.array(before, float), np.array(after, float), groups, scale)


@given(seeds, st.integers(40, 300))
def test_with_many_moves_it_is_the_paired_t_test(seed, count):
    before, after = np.random.default_rng(seed).random((2, count))
    ours, theirs = difference(before, after), stats.ttest_rel(after, before)
    assert ours.ci95 == pytest.approx(tuple(theirs.confidence_interval()))
    assert ours.p_value == pytest.approx(theirs.pvalue)


@given(seeds)
def test_groups_get_the_clustered_error(seed):
    random = np.random.default_rng(seed)
    groups, (before, after) = np.repeat(range(50), 3), random.random((2, 150))
    fit = OLS(after - before, np.ones(150)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    assert difference(before, after, groups=groups).ci95 == pytest.approx(tuple(fit.conf_int()[0]))


@pytest.mark.parametrize("total", ["mean", "sum", "geometric", "p50", "p95"])
@given(st.lists(st.tuples(*[st.sampled_from([0.01, 0.3, 0.5, 1])] * 2), min_size=2))
def test_the_interval_holds_the_difference_and_agrees_with_the_test(total, pairs):
    found = difference(*zip(*pairs, strict=True), Scale(0.01, 1, total=total))
    low, high = found.ci95
    assert low - 1e-9 <= found.value <= high + 1e-9
    assert (found.p_value < 0.05) == (low > 1e-9 or high < -1e-9)


def test_equal_runs_leave_room_for_what_was_not_seen():
    low, high = difference([1] * 30, [1] * 30).ci95
    assert low < -0.09 < 0.09 < high  # three in thirty could differ unseen


@pytest.mark.parametrize("losses", [3, 5, 6, 10])
def test_a_few_flips_are_found_when_the_exact_test_finds_them(losses):
    found = difference([1] * 30, [0] * losses + [1] * (30 - losses))
    assert (found.p_value < 0.05) == (stats.binomtest(0, losses).pvalue < 0.05)


def test_a_small_loss_on_every_query_is_found():
    before = np.linspace(0.2, 0.9, 30)
    assert difference(before, before - 0.02).ci95[1] < 0


def test_the_detectable_difference_has_four_fifths_power():
    before, after = np.random.default_rng(0).random((2, 200))
    size = difference(before, after).detectable(5) / (after - before).std(ddof=1)
    assert TTestPower().power(size, 200, 0.05 / 5) == pytest.approx(0.8, abs=0.005)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
@settings(max_examples=10)  # statsmodels collects garbage in each call
def test_holm(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1].tolist())
