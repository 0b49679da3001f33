"""/run_code as its clients use it. run_code.bats sets $URL, and $TOKEN for the policy "tested"."""
import base64
import concurrent.futures
import json
import os
import subprocess
import unittest
import urllib.error
import urllib.request

SANDBATCH = os.environ["SANDBATCH"]
# What verl sends with every request.
USUAL = {"compile_timeout": 60, "run_timeout": 60, "stdin": None, "memory_limit_MB": 1024, "language": "python",
         "files": {}, "fetch_files": []}


def base64_of(data):
    return base64.b64encode(data).decode()


def post(body, token=os.environ["TOKEN"], in_url=True):
    """By default the token goes as HTTP libraries send the user:password of a URL."""
    login = "Basic " + base64_of(f"verl:{token}".encode()) if in_url else f"Bearer {token}"
    request = urllib.request.Request(os.environ["URL"] + "/run_code", json.dumps(body).encode(),
                                     {"Authorization": login})
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as refusal:
        return refusal


def run_code(code, token=os.environ["TOKEN"], **fields):
    with post({**USUAL, "code": code, **fields}, token) as reply:
        assert reply.status == 200, reply.read()
        return json.load(reply)


def outline(reply):
    results = (reply["compile_result"], reply["run_result"])
    return reply["status"], *(result and (result["status"], result["return_code"]) for result in results)


def sandbatch(*words):
    return subprocess.run([SANDBATCH, *words], check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


class RunCode(unittest.TestCase):
    def test_a_program_gets_exact_bytes_and_gives_back_the_files_asked_for(self):
        odd = "a\r\n\u200b\u0085\u2028\x7f\U0001f600 ${{ x }}"
        reply = run_code(
            f"import sys\nsys.stdout.buffer.write(sys.stdin.buffer.read())\nsys.stderr.write('''{odd[3:]}''')\n"
            "open('made', 'wb').write(open('lib/given', 'rb').read()[::-1])",
            stdin=odd, files={"lib/given": base64_of(b"\0\r\n\xff"), "ignored": None},
            fetch_files=["made", "./made", "lib/given", "missing", "lib"], a_later_field=1)
        self.assertGreater(reply["run_result"].pop("execution_time"), 0)
        self.assertEqual(reply, {
            "status": "Success", "message": "", "compile_result": None, "executor_pod_name": None,
            "run_result": {"status": "Finished", "return_code": 0, "stdout": odd, "stderr": odd[3:]},
            "files": {"made": base64_of(b"\xff\n\r\0"), "./made": base64_of(b"\xff\n\r\0"),
                      "lib/given": base64_of(b"\0\r\n\xff")}})

    def test_each_ending_has_its_status(self):
        for code, fields, expected in [
            ("", {"memory_limit_MB": -1}, ("Success", None, ("Finished", 0))),
            ("process.exit(3)", {"language": "nodejs"}, ("Failed", None, ("Finished", 3))),
            ("no-such-command", {"language": "bash"}, ("Failed", None, ("Finished", 127))),
            ("kill -SEGV $$", {"language": "bash"}, ("Failed", None, ("Finished", -11))),
            ("while True: pass", {"run_timeout": 0.3}, ("Failed", None, ("TimeLimitExceeded", None))),
            ("b'x' * 2 ** 29", {"memory_limit_MB": 64}, ("Failed", None, ("Finished", -9))),
            ("nonsense", {"language": "c"}, ("Failed", ("Finished", 1), None)),
            ("", {"language": "slow", "compile_timeout": 0.3}, ("Failed", ("TimeLimitExceeded", None), None)),
            ("", {"language": "slow", "run_timeout": 0.3}, ("Failed", ("Finished", 0), ("TimeLimitExceeded", None))),
            ("1", {"language": "R"}, ("SandboxError", None, None)),
        ]:
            with self.subTest(code=code, **fields):
                self.assertEqual(outline(run_code(code, **fields)), expected)

    def test_a_compilers_words_are_not_the_programs(self):
        reply = run_code('#warning careful\n#include <stdio.h>\nint main() { fputs("own", stderr); }', language="c")
        self.assertEqual(outline(reply), ("Success", ("Finished", 0), ("Finished", 0)))
        self.assertIn("careful", reply["compile_result"]["stderr"])
        self.assertEqual(reply["run_result"]["stderr"], "own")

    def test_a_bad_request_is_refused_with_its_cause(self):
        for fields, status, words in [
            ({"language": "cobol"}, 422, "unknown language"),
            ({"language": None}, 422, "language"),
            ({"run_timeout": 0}, 422, "run_timeout"),
            ({"compile_timeout": 1e300}, 403, "compile_timeout"),
            ({"memory_limit_MB": 10 ** 6}, 403, "memory"),
            ({"files": {"a": "not base64"}}, 422, "base64"),
            ({"files": {"../a": ""}}, 422, "../a"),
        ]:
            with self.subTest(**fields), post({**USUAL, "code": "1", **fields}, in_url=False) as reply:
                self.assertEqual((reply.status, words in json.load(reply)["message"]), (status, True))
                hidden = run_code("1", **fields)  # an HTTP error would have verl log the URL, with the token
                self.assertEqual((hidden["status"], words in hidden["message"]), ("SandboxError", True))
        reader = sandbatch("token", "add", "reader", "--role", "read")
        with post({**USUAL, "code": "1"}, reader, in_url=False) as reply:
            self.assertEqual(reply.status, 403)
        self.assertEqual(run_code("1", reader)["status"], "SandboxError")

    def test_the_working_folder_is_the_programs_own_and_any_file_can_be_fetched(self):
        reply = run_code(
            "for name in 'out', '/mnt/b', '/tmp/c': open(name, 'w').write(open('in').read() + name)\nprint('a\\0b')",
            files={"in": base64_of(b">")}, fetch_files=["out", "/mnt/b", "../tmp/./c", "/", "/missing"])
        self.assertEqual(reply["run_result"]["stdout"], "a\0b\n", reply)
        self.assertEqual({name: base64.b64decode(data) for name, data in reply["files"].items()},
                         {"out": b">out", "/mnt/b": b">/mnt/b", "../tmp/./c": b">/tmp/c"})

    def test_all_of_the_memory_limit_is_the_programs_and_long_output_is_whole(self):
        for megabytes, used in (31, 10), (64, 45):
            reply = run_code(f"data = b'x' * ({used} << 20); print('y' * 1500000)", memory_limit_MB=megabytes)
            self.assertEqual((reply["status"], len(reply["run_result"]["stdout"])), ("Success", 1500001))

    def test_cpp_is_cpp17_and_its_stack_follows_the_memory_limit(self):
        reply = run_code("""
            #include <algorithm>
            #include <cstdio>
            using namespace std;
            int ranges, linux;
            int depth(int n) { volatile char frame[200] = {1}; return n ? depth(n - 1) + frame[0] : 0; }
            int main() { ranges = depth(1000000); printf("%d", ranges); }""", language="cpp")
        self.assertEqual((reply["status"], reply["run_result"]["stdout"]), ("Success", "1000000"), reply)

    def test_a_source_is_compiled_once_for_a_token_and_each_request_has_its_own_stdin(self):
        code = '#warning hello\n#include <cstdio>\n#include "n.h"\nint main() { printf("%c%d", getchar(), N); }'

        def ask(stdin, n=b"1", token=os.environ["TOKEN"]):
            reply = run_code(code, token, language="cpp", stdin=stdin, files={"n.h": base64_of(b"#define N " + n)})
            compiler = reply["compile_result"]
            self.assertIn("hello", compiler["stderr"])
            ran = reply["run_result"]
            return ran and ran["stdout"] + ran["stderr"], compiler["execution_time"] > 0

        with concurrent.futures.ThreadPoolExecutor() as pool:
            printed, compiled = zip(*pool.map(ask, "abc"))
        self.assertEqual((printed, sum(compiled)), (("a1", "b1", "c1"), 1))
        self.assertEqual(ask("d", b"2"), ("d2", True))
        self.assertEqual([ask("e", b"?"), ask("f", b"?")], [(None, True), (None, False)])
        other = sandbatch("token", "add", "other", "--role", "submit", "--policy", "tested")
        self.assertEqual(ask("g", token=other), ("g1", True))

    def test_a_shared_token_reuses_a_sandbox(self):
        token = sandbatch("token", "add", "trainer", "--role", "submit", "--isolation", "shared")
        for word in "abc":
            self.assertEqual(run_code("print(input())", token, stdin=word)["run_result"]["stdout"], word + "\n")
        self.assertIn("reused", sandbatch("query", "SELECT start_mode FROM results WHERE token = 'trainer'"))

    def test_time_in_the_queue_is_not_the_programs_and_to_hang_up_is_to_cancel(self):
        token = sandbatch("token", "add", "one", "--role", "submit", "--max-running", "1", "--max-queued", "1")
        blocker = post({**USUAL, "code": "import time; time.sleep(60)"}, token)
        with post({**USUAL, "code": "true", "language": "sh", "run_timeout": 4}, token) as waiter:
            self.assertEqual(waiter.read(1), b" ")  # after 5 s, so that a client's read time-out starts anew
            with post({**USUAL, "code": "1"}, token, in_url=False) as surplus:
                self.assertEqual((surplus.status, int(surplus.headers["Retry-After"]) > 0), (429, True))
            with post({**USUAL, "code": "1"}, token) as surplus:
                self.assertEqual(surplus.status, 504)
            blocker.close()
            self.assertEqual(outline(json.load(waiter)), ("Success", None, ("Finished", 0)))
        job = json.loads(sandbatch("show", "--json", blocker.headers["Sandbatch-Job"]))
        self.assertEqual(job["status"], "cancelled")


unittest.main()
