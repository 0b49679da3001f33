"""A scripted model behind Anthropic's, OpenAI's and Gemini's APIs. It runs one shell command, and then says it is done.

    model.py ADDRESS PREFIX

It writes ADDRESS:PORT to PREFIX.at once it listens, and a line to PREFIX.log for each reply that states its usage:
always 1,000 input tokens, of which 600 are cached, and 50 of output. Anthropic's also has 100 written to the cache.
"""
import http.server
import json
import os
import sys

COMMAND = "sed -i 's/a - b/a + b/' add.py && echo 'fixed add' >>\"$SANDBATCH_STATE/notes.md\" && cat add.py"
DONE = "The test passes now."


def anthropic(asked):
    has_shell = any(tool["name"] == "Bash" for tool in asked.get("tools", []))
    acts = has_shell and '"tool_result"' not in json.dumps(asked["messages"])
    usage = {"input_tokens": 300, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 100}
    if acts:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    return [
        {"type": "message_start", "message": {"id": f"msg_{int(acts)}", "type": "message", "role": "assistant",
                                              "model": asked["model"], "content": [],
                                              "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if acts else "end_turn"},
         "usage": {"output_tokens": 50}},
        {"type": "message_stop"}]


def openai(asked):
    if any(item.get("type") == "function_call_output" for item in asked["input"]):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
    else:
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command",
                "arguments": json.dumps({"cmd": COMMAND})}
    response = {"id": f"resp_{item['type']}", "model": asked["model"]}
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 600}, "output_tokens": 50,
             "total_tokens": 1050}
    return [{"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {**response, "usage": usage}}]


def gemini(asked):
    acts = asked.get("tools") and '"functionResponse"' not in json.dumps(asked["contents"])
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}} if acts else {"text": DONE}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
             "usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": 50,
                               "totalTokenCount": 1050}}]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        makers = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": gemini}
        maker = next((maker for ending, maker in makers.items() if path.endswith(ending)), None)
        if not maker or "the-real-key" not in str(self.headers):
            return self.answer(401 if maker else 404, "")
        with open(sys.argv[2] + ".log", "a") as log:
            print(path, file=log)
        self.answer(200, "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in maker(asked)))


server = http.server.ThreadingHTTPServer((sys.argv[1], 0), Handler)
with open(sys.argv[2] + ".new", "w") as file:
    print("%s:%d" % server.server_address, file=file)
os.rename(sys.argv[2] + ".new", sys.argv[2] + ".at")
server.serve_forever()
