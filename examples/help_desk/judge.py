"""Stands in for a judge model, for `faithfulness` and `answered`. It follows a few fixed rules.

Usage: python judge.py PORT
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def verdict(is_yes: bool, why_yes: str, why_no: str) -> dict[str, str]:
    return {"reason": why_yes if is_yes else why_no, "verdict": "yes" if is_yes else "no"}


def judge(prompt: str) -> dict[Any, Any]:
    def tagged(tag: str) -> list[str]:
        return re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", prompt, re.DOTALL)

    if replies := tagged("reply"):
        # Its fault: any other reply passes for an answer, until an example shows that it is none.
        is_answer = replies[0] not in ["I do not know.", *tagged("team_answer")]
        return verdict(is_answer, "The reply tells the asker something.", "It gives no answer.")
    if claims := tagged("claim"):
        passages = " ".join(tagged("passage"))
        return {
            number: verdict(claim in passages, "A passage says so.", "No passage says so.")
            for number, claim in enumerate(claims, 1)
        }
    return {number: [sentence] for number, sentence in enumerate(tagged("sentence"), 1)}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = "\n".join(message["content"] for message in request["messages"])
        content = json.dumps(judge(prompt))
        choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(content) // 4}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
