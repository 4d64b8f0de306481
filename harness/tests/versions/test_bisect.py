UNEQUAL = "Kind.__hash__ = lambda self: 7 + self.value"
SLOW = "Kind.__hash__ = lambda self: sum(range(50)) * 0 + self.value"


def history(shop, *versions):
    return [f"git:{shop.commit({'mylib.py': text})}" for text in versions]


def test_finds_the_commit_and_steps_over_one_that_does_not_import(shop):
    good, bad = shop.enum("A B"), shop.enum("A B", UNEQUAL)
    commits = history(shop, good, good, bad, "syntax error", bad, bad)
    arguments = ("mylib:Kind", "--check", "equality.foreign")
    status, report = shop.report("bisect", commits[0], "git:HEAD", *arguments)
    assert (status, report["last_good"], report["first_bad"]) == (1, commits[1], commits[2])

    still_good = shop.run("bisect", commits[0], commits[1], *arguments)
    assert (still_good.returncode, "NEW is good" in still_good.stdout) == (0, True)
    already_bad = shop.run("bisect", commits[2], commits[5], *arguments)
    assert (already_bad.returncode, "OLD is already bad" in already_bad.stderr) == (2, True)


def test_neither_a_warning_nor_a_broken_commit_is_taken_for_the_failure(shop):
    good, appended, swapped = map(shop.enum, ("A B COUNT", "A B C COUNT", "B A C COUNT"))
    commits = history(shop, good, appended, "syntax error", appended, swapped)
    status, report = shop.report("bisect", commits[0], commits[4], "mylib", "--check", "members")
    assert (status, report["first_bad"]) == (1, commits[4])
    status, report = shop.report("bisect", commits[0], commits[3], "mylib", "--check", "members")
    assert (status, report["first_bad"]) == (0, commits[1])


def test_finds_the_release_and_names_one_that_does_not_install(shop):
    for version, names in {"1.0": "A B", "1.1": "A B C", "1.3": "A X B", "1.4": "A X B"}.items():
        shop.release("mylib", version, {"mylib.py": shop.enum(names)})
    shop.release("mylib", "1.2", {"mylib.py": ""}, requires=["unheard-of"])
    done = shop.project.run(
        "bisect", "mylib==1.0", "mylib==1.4", "mylib:Kind", "--check", "members.renumbered"
    )
    assert "first goes wrong in mylib==1.3. The last good one is mylib==1.1" in done.stdout
    assert "may have come with mylib==1.2" in done.stdout


def test_finds_a_slower_operation(shop):
    commits = history(shop, shop.enum("A B"), shop.enum("A B", SLOW), shop.enum("A B C", SLOW))
    arguments = ("mylib:Kind", "--check", "overhead.hash", "--threshold", "100")
    _, report = shop.report("bisect", commits[0], commits[2], *arguments)
    assert report["first_bad"] == commits[1]


def test_bad_input(shop):
    old, new = history(shop, "", "pass")
    for arguments, said in {
        (old, new, "mylib", "--check", "equality.hsah"): "Did you mean 'equality.hash'",
        (new, old, "mylib", "--check", "equality.hash"): "older first",
        (old, ".", "mylib", "--check", "equality.hash"): "nothing lies between",
        (old, new, "mylib", "--check", "equality.hash"): "cannot compare",
    }.items():
        done = shop.run("bisect", *arguments)
        assert (done.returncode, said in done.stderr) == (2, True), done.text
