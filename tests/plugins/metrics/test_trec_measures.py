"""What a retriever measure says of itself. Its figures are tested with the retrieval stage."""

import pytest

from harness.plugins.metrics.trec_measures import pytrec_eval


@pytest.mark.parametrize(
    ("measure", "words"),
    [
        ("recall_5", "relevant documents that are in the top 5."),
        ("P.3", "top 3 documents that are relevant"),
        ("ndcg_cut", "the top K are to the ideal ranking"),
        ("Rprec_mult_0.2", "trec_eval's measure Rprec_mult_0.2"),
    ],
)
def test_a_measure_is_summarised_with_its_own_cutoff(measure, words):
    assert words in pytrec_eval(metric=measure).function.__doc__
