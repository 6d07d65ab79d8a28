"""A script for the test server that follows Vectara's v2 API: keys, queries, and paged documents."""

from urllib.parse import parse_qs, unquote, urlsplit

KEY = "zut_test-key-1234"
_QUERY_FIELDS = {
    "query", "search", "generation", "stream_response", "save_history", "intelligent_query_rewriting",
}  # fmt: skip
_PAGE = 2  # a server may give fewer than `limit`


def vectara(documents):
    """`documents` are the parts of each document of the corpus `guide`, by id."""

    def script(call):
        url = urlsplit(call.path)
        if not url.path.startswith("/v2/"):
            return None
        if call.headers.get("x-api-key") != KEY:
            return 403, {"messages": ["The key is not valid."]}
        match call.method, url.path.split("/")[2:]:
            case "POST", ["corpora", "guide", "query"]:
                return _query(call.body, documents)
            case "GET", ["corpora", "guide", "documents"]:
                return _page(parse_qs(url.query), list(documents))
            case "GET", ["corpora", "guide", "documents", id] if unquote(id) in documents:
                return {"id": unquote(id), "parts": [{"text": it} for it in documents[unquote(id)]]}
        return 404, {"messages": ["Not found."]}

    return script


def _query(body, documents):
    if body.keys() - _QUERY_FIELDS or not body.get("query"):
        return 400, {"field_errors": {"body": "is not valid"}}
    results = [
        {"text": text, "score": 0.5, "document_id": id, "part_metadata": {"lang": "eng"}}
        for id, parts in documents.items()
        for text in parts
    ]
    summary = {"summary": "It is so [1]."} if "generation" in body else {}
    return {"search_results": results[: body.get("search", {}).get("limit", 10)], **summary}


def _page(query, ids):
    if not 1 <= int(query.get("limit", ["10"])[0]) <= 1000:
        return 400, {"field_errors": {"limit": "is 1 to 1000"}}
    start = int(query.get("page_key", ["k+0"])[0].removeprefix("k+"))
    following = f"k+{start + _PAGE}" if start + _PAGE < len(ids) else ""
    return {
        "documents": [{"id": id} for id in ids[start : start + _PAGE]],
        "metadata": {"page_key": following},
    }
