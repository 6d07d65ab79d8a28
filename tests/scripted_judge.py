"""A judge that answers from tables, and the samples that it is tried on."""

import re
from pathlib import Path

from support import job, judges, samples_file, says

_TEMPLATES = Path(__file__).parents[1] / "templates/prompts/judge"
STEPS = {path.read_text("utf-8")[:100]: path.stem for path in _TEMPLATES.glob("*.jinja")}
STEPS = {start.partition("{{")[0]: step for start, step in STEPS.items()}
RUBRIC = {"rubric": {"params": {"criterion": "The answer is polite."}}}
METRICS = [
    "faithfulness", "answer_relevance", "context_relevance", "context_precision", "context_recall",
    "answer_correctness", "hallucination", "bias", "toxicity", "summary_coherence",
    "factual_correctness", "completeness", "umbrela", "nuggets", "citations", "answered", RUBRIC,
]  # fmt: skip


def step_of(call):
    return next((step for start, step in STEPS.items() if call.prompt.startswith(start)), None)


def tagged(call, tag):
    return re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", call.prompt, re.DOTALL)


def each(values):
    return {str(number): value for number, value in enumerate(values, 1)}


def verdict(label):
    return {"reason": f"because {label}", "verdict": label}


def yes_if(truths):
    return each(verdict("yes" if truth else "no") for truth in truths)


def scripted(claims=None, **tables):
    """A sentence is one claim unless `claims` has others, and a text supports what it contains.

    Each other table is named after its step: the texts that get a yes, or each text's label.
    """

    def reply(call):
        step = step_of(call)
        table = tables.get(step, {})
        passages, listed = tagged(call, "passage"), tagged(call, "claim")
        backed = yes_if(any(it in text for text in passages) for it in listed)
        match step:
            case "claims":
                return each((claims or {}).get(it, [it]) for it in tagged(call, "sentence"))
            case "support":
                return backed
            case "coverage":
                useful = yes_if(any(it in text for it in listed) for text in passages)
                return {"passages": useful, "claims": backed}
            case "agreement":
                return yes_if(it in tagged(call, "reply")[0] for it in listed)
            case "relevance" | "contradiction" | "bias" | "toxicity":
                items = listed + passages + tagged(call, "opinion")
                return yes_if(it in table for it in items)
            case "grade":
                return verdict(table.get(passages[0], 1))
            case "nuggets":
                return {
                    it: [fact for fact in table if table[fact] == it] for it in ("vital", "okay")
                }
            case "nugget_support":
                return each(verdict(table.get(it, "none")) for it in tagged(call, "fact"))
            case "citation":
                cited = [(it, passages[0]) for it in tagged(call, "statement")]
                return each(verdict(table.get(it, "none")) for it in cited)
            case "opinions":
                return {step: list(table)}
            case "answered":
                return verdict("no" if tagged(call, "reply")[0] in table else "yes")
        return verdict(table or 3)

    return lambda call: says(reply(call))


def sample(answer=None, contexts=None, references=(), **fields):
    passages = contexts and [{"id": f"p{n}", "text": it} for n, it in enumerate(contexts, 1)]
    given = {"answer": answer, "passages": passages, "references": list(references)}
    return {"query": "When does it open?"} | given | fields


def judged_job(server, metrics, *rows, **top):
    return job(samples_file(rows), metrics, task=judges(server, judge_max_retries=1), **top)
