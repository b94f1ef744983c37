import json
import re
from pathlib import Path

import pytest

from mnistsearch.api.study_file import read_request
from mnistsearch.core.errors import InputError
from mnistsearch.core.settings import KEYS, Settings
from searchspace import MNIST, SpaceError

STUDIES = Path(__file__).parents[2] / "studies"
CLEAN = """\
budget = 1000
family = ["conv", "mlp"]
max_ram = 3000
sampler = "random"
seed = 5

[recipe]
shift = 1
optimizer = "adamw"

[[experiment]]
name = "Small"
architecture = "conv8 maxpool gap"
seeds = 2
recipe = { epochs = 3, shift = 2 }
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return read_request(tmp_path / "study.toml", **options).settings

    return read


def test_a_study_file_is_read_and_survives_storing(read):
    settings = read(CLEAN)
    [small] = settings.experiments
    assert (settings.families, settings.max_ram, settings.minutes) == (("conv", "mlp"), 3000, 5)
    assert (small.name, small.seeds) == ("Small", (5, 6))
    assert (small.recipe.epochs, small.recipe.shift, small.recipe.optimizer) == (3, 2, "adamw")
    assert Settings.from_dict(json.loads(json.dumps(settings.to_dict()))) == settings


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n"),
        CLEAN.upper().replace("SMALL", "Small"),
        CLEAN.replace("max_ram", "max-ram").replace("1000", "1e3"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(read, saved):
    assert read(saved) == read(CLEAN)


def test_a_name_may_be_in_any_script(read):
    name = "\u0645\u06cc\u200c\u0631 \U0001f469\u200d\U0001f52c"
    assert read(CLEAN.replace("Small", name)).experiments[0].name == name


def test_options_override_the_file(read):
    settings = read(CLEAN, budget=700, trials=9, families=("rnn",), seed=None, recipe={"turn": 5})
    assert (settings.budget, settings.families, settings.seed) == (700, ("rnn",), 5)
    assert (settings.trials, settings.minutes) == (9, None)
    assert settings.recipe == {"shift": 1, "optimizer": "adamw", "turn": 5}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget", "budgte", "no key 'budgte'. Did you mean 'budget'?"),
        ("shift = 1", "shfit = 1", "no key 'shfit'. Did you mean 'shift'?"),
        ("seeds", "seedz", "experiment 1: an experiment has no key 'seedz'. Did you mean 'seeds'?"),
        ("seeds = 2", "seed = 2", "Did you mean 'seeds'?"),
        ("seeds = 2", "epochs = 2", "Put it in a recipe table"),
        ("shift = 1", "trials = 1", "above the first [table]"),
        ('"mlp"', '"mpl"', "Did you mean 'mlp'?"),
        ("maxpool", "maxpol", "Did you mean 'maxpool'?"),
        ("1000", '"many"', "budget cannot be 'many'"),
        ("1000", "1.5", "budget cannot be 1.5"),
        ("1000", "true", "budget cannot be True"),
        ("1000", "1,000", "line 1"),
        ("seed = 5", "minutes = nan", "minutes cannot be nan"),
        ("seed = 5", "Budget = 5", "'budget' twice"),
        ("seed = 5", "min_params = 2000", "above the budget"),
        ("seeds = 2", "seeds = [1, 1]", "different numbers"),
        ("seeds = 2", "seeds = 1e9", "seeds cannot be"),
        ("[[experiment]]", "[experiment]", "[[experiment]]"),
        ("1000", "9" * 5000, "thousands of digits"),
        ("1000", "0x" + "f" * 5000, "from 1 to 20,000,000"),
        ("1000", "100_000_001", "from 1 to 20,000,000"),
        ("1000", "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("shift = 1", "shift" + ".a" * 900 + " = 1", "shift cannot be"),
        (
            "seeds = 2",
            "\n[[experiment]]\narchitecture = 'gap'\n".join(
                f"seeds = 1000\nname = '{n}'" if n else "seeds = 1" for n in range(5000)
            ),
            "over 10,000 runs",
        ),
        ("budget = 1000", "", "max_ram applies to sampled trials"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_its_way_out(read, old, new, message):
    with pytest.raises(InputError, match=r"study\.toml: .*" + re.escape(message)):
        read(CLEAN.replace(old, new))


def test_other_encodings_and_huge_files_are_refused(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(CLEAN, "utf-16")
    with pytest.raises(InputError, match="1 MB"):
        read("#" * 2**21)


def test_a_data_set_is_found_beside_the_file(read, tmp_path):
    (tmp_path / "photos").mkdir()
    assert read('budget = 9\ndataset = "photos"').dataset == str(tmp_path / "photos")
    (tmp_path / "mnist").mkdir()
    assert read('budget = 9\ndataset = "mnist"').dataset == "mnist"


def test_the_example_is_valid_and_mentions_every_setting():
    read_request(STUDIES / "example.toml").settings.check(MNIST)
    text = (STUDIES / "example.toml").read_text()
    assert [key for key in KEYS if key.replace("experiments", "experiment") not in text] == []


@pytest.mark.parametrize("given", [{"minutes": "5"}, {"trials": "5"}, {"recipe": {"shift": "1"}}])
def test_a_number_in_quotes_is_told_to_lose_them(given):
    with pytest.raises((InputError, SpaceError), match="without quotes"):
        Settings.of(budget=100, **given)
