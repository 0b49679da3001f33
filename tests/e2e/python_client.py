"""The Python client, as pip has installed it. python_client.bats sets the environment."""
import os
import pathlib
import socket
import threading
import time
import unittest

import sandbatch

admin = sandbatch.Client(token=os.environ["ADMIN_TOKEN"])


class PythonClient(unittest.TestCase):
    def assert_refused(self, code, status, call, *arguments):
        with self.assertRaises(sandbatch.Error) as caught:
            call(*arguments)
        self.assertEqual((caught.exception.code, caught.exception.status), (code, status))

    def test_a_job_takes_files_and_gives_output_result_and_artifacts(self):
        client = sandbatch.Client()
        pathlib.Path("local.sh").write_text(
            "cat in/é.bin; echo oops >&2; echo '[1]' >out/result.json; cp in/é.bin 'out/a b?#%'")
        job = client.run({"command": "sh run.sh", "code": "run.sh", "inputs": "é.bin"},
                         {"run.sh": pathlib.Path("local.sh"), "é.bin": b"\0\xff"})
        self.assertEqual((job.ok, job.stderr, job.result, job["scope"]), (True, "oops\n", [1], "ann"))
        self.assertEqual([b"".join(client.logs(job, name)) for name in ("stdout", "stderr")], [b"\0\xff", b"oops\n"])
        self.assertEqual(client.get(job.id, "a b?#%"), b"\0\xff")
        self.assertEqual(len(client.get(job)["artifacts"]), 2)
        self.assertEqual(admin.query(f"SELECT status FROM results WHERE id = {job.id}"), [{"status": "succeeded"}])

    def test_a_full_queue_is_waited_out_and_map_keeps_the_order(self):
        client = sandbatch.Client()  # it may have one job running, and one queued
        [first] = client.submit("command: echo begun; sleep 600\nlimits: {timeout: 10m}")
        self.assertEqual(next(client.logs(first, follow=True)), b"begun\n")
        with self.assertRaises(TimeoutError):
            client.wait(first, timeout=0.01)
        client.submit({"command": "true"})
        self.assert_refused("quota_exceeded", 429, sandbatch.Client(patience=0).submit, {"command": "true"})
        threading.Timer(0.5, client.cancel, [first]).start()
        jobs = client.map({"command": f"exit {code}"} for code in (3, 0))
        self.assertEqual([(job.exit_code, job.ok) for job in jobs], [(3, False), (0, True)])
        self.assertEqual(client.wait(first).status, "cancelled")

    def test_a_run_is_listed_waited_for_and_resumed(self):
        manifest = "{name: good, command: 'true'}\n---\n{name: bad, command: exit 1}"
        [_, bad] = admin.submit(manifest, labels={"a": "b&c"})
        run = admin.wait_run(bad["run_id"])
        self.assertEqual((run.status, run["succeeded"], run["failed"]), ("failed", 1, 1))
        self.assertEqual(list(admin.runs(label="a=b&c")), [run])
        self.assertFalse(admin.wait_run(admin.resume(run)).ok)
        self.assertEqual([(job.name, job["parent_id"]) for job in admin.run_jobs(run)],
                         [("good", None), ("bad", bad.id)])
        admin.submit("command: sleep 50")
        admin.cancel_run("last")
        self.assertEqual(admin.wait_run("last").status, "cancelled")

    def test_a_schedule_keeps_its_files_and_any_name(self):
        client = sandbatch.Client()
        manifest = {"schedule": "@yearly", "command": "cat in/a", "inputs": "a"}
        client.add_schedule(manifest, {"a": "old"}, name="a/b é?")
        added = client.add_schedule(manifest, {"a": "new"}, name="a/b é?")
        self.assertEqual((client.schedules(), added["token"]), ([added], "ann"))
        self.assertIsNone(client.pause_schedule(added).next_at)
        self.assertFalse(client.resume_schedule("a/b é?").paused)
        [job] = client.run_schedule(added)
        self.assertEqual(client.wait(job).stdout, "new")
        admin.remove_schedule(added)
        self.assert_refused("not_found", 404, client.remove_schedule, added)

    def test_errors_carry_their_codes(self):
        self.assert_refused("invalid", 400, admin.submit, "comand: x")
        self.assert_refused("not_found", 404, admin.wait, 10 ** 6)
        self.assert_refused("not_permitted", 403, sandbatch.Client().submit, "{command: ls, code: a}")
        self.assert_refused("unauthenticated", 401, sandbatch.Client(token="x").submit, "#" * 2 ** 23)
        self.assert_refused("too_large", None, admin.query,
                            "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 20000) SELECT i FROM n")
        self.assert_refused("unreachable", None, sandbatch.Client("unix:missing", patience=0).get, 1)
        self.assertRaises(ValueError, sandbatch.Client, "127.0.0.1:8080")

    def test_patience_is_for_each_outage_and_not_for_all_together(self):
        def die_twice_and_answer():
            for answer in (b"", b"", b"HTTP/1.0 200 OK\r\n\r\nkept"):
                with server.accept()[0] as connection:
                    connection.recv(4096)
                    time.sleep(0 if answer else 1.1)
                    connection.sendall(answer)

        with socket.socket(socket.AF_UNIX) as server:
            server.bind("dying")
            server.listen()
            threading.Thread(target=die_twice_and_answer, daemon=True).start()
            self.assertEqual(sandbatch.Client("unix:dying", "token", patience=1).get(1, "file"), b"kept")

    def test_it_speaks_over_a_socket_and_to_an_https_server_that_it_trusts(self):
        token, url = os.environ["ADMIN_TOKEN"], os.environ["HTTPS_URL"]
        for client in (sandbatch.Client(url, token, ca_file="cert.pem"), sandbatch.Client("unix:socket", token)):
            self.assertEqual(client.query("SELECT 1 AS one"), [{"one": 1}])
        self.assert_refused("untrusted", None, sandbatch.Client(url, token).query, "SELECT 1")


unittest.main()
