"""What a dry run says that one pass and a batch would save."""

import json

import pytest
from scripted_judge import sample
from support import job, judges, model, questions, samples_file

PRICES = {"sim": {"input": 100, "output": 400}}
ONE_PASS = "--set=tasks.t.params.judge_one_pass=true"


def judged(server, **top):
    rows = [sample("It opens at ten.", ["Doors open at ten. " * 50], ["At ten."])]
    return job(samples_file(rows), ["faithfulness", "context_recall"], task=judges(server), **top)


def test_each_saving_is_the_difference_from_the_dry_run_with_it(run, server):
    def estimate(*options):
        results = json.loads(
            run(judged(server, prices=PRICES), "--dry_run", "--json", *options).stdout
        )
        return results["usage"]["total"]["estimated_cost_usd"], results["savings"]

    cost, savings = estimate()
    assert savings["one_pass"]["calls"] == 3 and savings["batch"]["calls"] == 4
    assert savings["batch"]["usd"] == pytest.approx(cost / 2)
    for option, name, other in ((ONE_PASS, "one_pass", "batch"), ("--batch", "batch", "one_pass")):
        lower, left = estimate(option)
        assert cost - lower == pytest.approx(savings[name]["usd"]) and list(left) == [other]
    assert not server.calls


def test_the_savings_are_said_with_a_price_and_without(run, server):
    said = run(judged(server, prices=PRICES), "--dry_run").stdout
    assert "judge_one_pass: true would save $" in said and "(50%), if the provider has" in said
    outcome = run(judged(server), "--dry_run")
    assert " tokens (" in outcome.stdout and "half of the judge's cost" in outcome.stdout
    assert outcome.stderr.count("estimating") == 1


def test_nothing_is_offered_where_it_would_not_help(run, server):
    assert (
        "would save"
        not in run(job(questions(1), ["exact_match"], target=model(server)), "--dry_run").stdout
    )
    run(judged(server))
    assert "would save" not in run(judged(server), "--dry_run").stdout
