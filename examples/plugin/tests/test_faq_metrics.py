import asyncio

from harness_faq.metrics import brevity, polite

from harness import Sample
from harness.testing import ScriptedJudge


def test_an_answer_twice_as_long_as_allowed_gets_half():
    assert brevity(Sample(answer="one two three four"), words=2) == 0.5


def test_a_rude_answer_gets_nothing():
    judge = ScriptedJudge({"reason": "It is curt.", "polite": "no"})
    score = asyncio.run(polite(Sample(answer="Look it up."), judge))
    assert (score.values, score.reason) == ({"polite": 0}, "It is curt.")
    assert "Look it up." in judge.prompts[0]
