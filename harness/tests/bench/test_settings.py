import pytest

from dtypegate import UsageError
from dtypegate.commands.bench.command import method_for
from dtypegate.config.gather import gather_settings

CONFIG = """
[tool.dtypegate]
stmt = ["f()"]
setup = "from mylib import f"
threshold = 8
thresholds = { hash = 20, "f()" = 3 }
[[tool.dtypegate.subject]]
target = "mylib:Kind"
"""


def test_thresholds_on_the_command_line_add_to_the_config(project):
    project.write("pyproject.toml", CONFIG)
    settings = gather_settings(threshold=["2.5%", "import=30", "a == b=7"])
    assert settings.threshold == 2.5
    assert settings.thresholds == {"hash": 20, "f()": 3, "import": 30, "a == b": 7}
    assert (settings.stmt, len(settings.subjects)) == (("f()",), 1)


def test_a_statement_or_a_target_replaces_what_the_config_measures(project):
    project.write("pyproject.toml", CONFIG)
    assert gather_settings(stmt=["g()"]).subjects == ()
    assert gather_settings(["mylib"]).stmt == ()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"threshold": ["fast"]}, "takes a percentage"),
        ({"threshold": ["0"]}, "above 0"),
        ({"threshold": ["-5"]}, "above 0"),
        ({"threshold": ["nan"]}, "above 0"),
        ({"threshold": ["hash=inf"]}, "above 0"),
        ({"threshold": ["hsah=5"]}, "Did you mean 'hash'"),
        ({"method": "instruction"}, "Did you mean 'instructions'"),
        ({"stmt": ["f("]}, "not valid Python"),
        ({"stmt": ["return"]}, "not valid Python"),
        ({"stmt": [" "]}, "empty"),
        ({"stmt": ["f()"], "setup": ["import"]}, "the setup is not valid"),
        ({"setup": ["import mylib"]}, "add --stmt"),
        ({}, "nothing to measure"),
    ],
)
def test_bad_settings_are_refused(project, options, said):
    with pytest.raises(UsageError, match=said):
        method_for(gather_settings(**options))


def test_counting_without_valgrind_says_what_to_do(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.folder))
    with pytest.raises(UsageError, match=r"needs valgrind.*--method time"):
        method_for(gather_settings(stmt=["1"], method="instructions"))
