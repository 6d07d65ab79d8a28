"""SciFact, top 100, through a simulated embedder: the harness beside stock Haystack."""

from common import Workspace, data, peer, scifact_job, scores, show, simulated_endpoint

WORKERS = 32

with simulated_endpoint("--latency", 0.2, "--capacity", WORKERS) as url:
    endpoint = {"url": url, "model_id": "sim", "max_workers": WORKERS}
    seconds, results = Workspace(scifact_job(endpoint)).run()
    show(harness={"wall_s": seconds, "ndcg_cut_10": scores(results)[0]["value"]})
    for workers in (WORKERS, 1):
        theirs = peer("haystack_peer.py", data("scifact"), url, workers)
        show(workers=workers, haystack=theirs, times_sooner=round(theirs["wall_s"] / seconds, 2))
