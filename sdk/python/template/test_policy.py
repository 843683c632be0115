import unittest

from callgate import Call
from policy import evaluate


class PolicyTest(unittest.TestCase):
    def test_denies_only_rm_rf(self):
        self.assertEqual(evaluate(Call("run", {"command": "rm -rf build"}), None).decision, "deny")
        self.assertEqual(evaluate(Call("run", {"command": "ls"}), None).decision, "allow")
