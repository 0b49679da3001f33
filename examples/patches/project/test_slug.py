import unittest

from slug import slug


class Slug(unittest.TestCase):
    def test_words(self) -> None:
        self.assertEqual(slug("Top 10 Tips"), "top-10-tips")

    def test_punctuation(self) -> None:
        self.assertEqual(slug("Hello, world"), "hello-world")

    def test_ends(self) -> None:
        self.assertEqual(slug(" Why? "), "why")

    def test_accents(self) -> None:
        self.assertEqual(slug("Crème brûlée"), "creme-brulee")
