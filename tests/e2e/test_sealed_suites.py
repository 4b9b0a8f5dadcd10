"""`--test` in real sandboxes."""

from support import NO_SEARCH, freeze, listing, tlslab, write
from tlslab.base.diffs import unified

SHOP = b"""\
PRICES = {"tea": 2}


def price(name):
    return PRICES[name]
"""
APP = """
    import os
    from urllib.request import urlopen

    import shop

    urlopen(os.environ["TLSLAB_URL"] + "/get").read()
    shop.price("cake")
"""
TESTS = """
    import os
    import unittest
    from urllib.request import urlopen

    import shop

    class Shop(unittest.TestCase):
        def test_an_unknown_name_is_refused(self):
            self.assertRaises(KeyError, shop.price, "gold")

        def test_it_has_its_data_its_variables_and_the_server(self):
            with open("tests/data.txt", "r+") as file:
                self.assertEqual(file.read(), os.environ["FLAVOUR"])
                file.write("more")
            urlopen("https://api.example/").read()

        def test_that_never_passed(self):
            self.fail()
"""


def test_only_the_patch_that_keeps_the_users_tests_is_written(tmp_path, backend):
    folder = tmp_path / "project"
    for name, text in {"tools/app.py": APP, "tests/test_shop.py": TESTS, "tests/data.txt": "mint"}.items():
        write(folder / name, text)
    write(folder / "src/shop.py", SHOP.decode())
    patches = {
        "careless.diff": SHOP.replace(b"PRICES[name]", b"PRICES.get(name)"),
        "careful.diff": SHOP.replace(b"2}", b'2, "cake": 3}'),
    }
    for name, content in patches.items():
        (folder / name).write_bytes(unified("src/shop.py", SHOP, content))
    words = ["tools/app.py", "--with", "src/shop.py", "--python", "3.7.2", "--openssl", "1.1.1"]
    words += ["-r", freeze(folder, "six==1.12.0"), "--network", "lab", "--env", "FLAVOUR=mint", *NO_SEARCH]
    words += ["--try", "careless.diff", "--try", "careful.diff", "--write-fix", tmp_path / "fix.diff"]
    words += ["--test", "python -m unittest discover -s tests", "--backend", backend]
    before = listing(folder)

    run = tlslab("repro", *words, status=None, cwd=folder)

    fixes = {fix["name"]: fix for fix in run.first["fixes"]}
    assert fixes["careless.diff"]["outcome"] == "changes behaviour"
    assert "test_an_unknown_name_is_refused" in fixes["careless.diff"]["detail"]
    assert fixes["careful.diff"]["tests"].startswith("2 tests of yours passed")
    assert '"cake": 3' in (tmp_path / "fix.diff").read_text()
    assert listing(folder) == before
    assert run.results["sealing"]["unsealed_runs"] == 0
