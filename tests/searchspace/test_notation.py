import pytest

from searchspace import MNIST, Architecture, Recipe, SpaceError


@pytest.mark.parametrize(
    ("text", "params", "macs"),
    [
        ("conv8 maxpool sep10 sep10 sep10 sep12 gap", 994, 97_134),
        ("conv4 maxpool sep6 sep6 sep6:shared sep7:shared gap", 373, 45_766),
        ("conv2:k5:same:s2 dw:d2 grid2 dense3:linear dropout0.25 norm=after", 167, 11_654),
        ("flatten", 7850, 7840),
    ],
)
def test_cost_and_round_trip(text, params, macs):
    architecture = Architecture.parse(text)
    assert (architecture.params(MNIST), architecture.macs(MNIST)) == (params, macs)
    assert str(architecture) == text


def test_spelling_does_not_matter():
    plain = Architecture.parse("conv8:k5:same maxpool gap")
    assert Architecture.parse(" Conv8:SAME:k5:s1,\n maxpool2, gap act=relu") == plain


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no head"),
        ("cnov8 gap", "Did you mean 'conv'"),
        ("conv gap", "lacks its width"),
        ("conv0 gap", "1 or more"),
        ("conv8:sane gap", "Did you mean 'same'"),
        ("conv8:k3:k5 gap", "twice"),
        ("conv8:s2:d2 gap", "both a stride and a dilation"),
        ("conv-8 gap", "cannot read"),
        ("conv8 dense4", "Put gap"),
        ("gap conv8", "Move it earlier"),
        ("gap dropout1.5", "fraction below 1"),
        ("gap3", "takes no number"),
        ("gap act=swish", "Did you mean 'hswish'"),
        ("conv8:k29 gap", "does not fit its 28x28x1 input"),
        ("conv4 sep5 sep5:shared gap", "no kernel to share"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(SpaceError, match=message):
        Architecture.parse(text).walk(MNIST)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 2.5}, "whole number"),
        ({"rate": float("nan")}, "rate cannot be"),
        ({"batch": True}, "batch cannot be"),
        ({"optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"teacher": "conv8"}, "no head"),
    ],
)
def test_a_mistaken_recipe_is_named(values, message):
    with pytest.raises(SpaceError, match=message):
        Recipe.from_dict(values)


def test_a_recipe_round_trips():
    recipe = Recipe(epochs=3, rate=0.02, teacher="FLATTEN dense9", shift=1)
    assert Recipe.from_dict(recipe.to_dict()) == recipe
