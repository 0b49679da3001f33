"""What the task asks for. The solution never sees this file."""

import unittest
from urllib.request import urlopen


class Server(unittest.TestCase):
    def test_nginx_serves_the_site(self) -> None:
        with urlopen("http://127.0.0.1:8080/") as answer:
            self.assertIn("nginx", answer.headers["Server"])
            self.assertIn(b"Opening hours", answer.read())

    def test_health(self) -> None:
        with urlopen("http://127.0.0.1:8080/health") as answer:
            self.assertEqual(answer.read(), b"ok")


unittest.main()
