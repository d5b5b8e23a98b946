from modbias.vqa.config import VqaConfig


def test_large_sets_get_the_papers_settings():
    recipe = VqaConfig().recipe(438_183, 2048)
    assert (recipe.width, recipe.batch_size, recipe.epochs, recipe.optimizer, recipe.learning_rate) == (
        1024,
        512,
        30,
        "Adamax",
        1e-3,
    )
    assert VqaConfig(backbone="lxmert").recipe(438_183, 2048).lxmert == "unc-nlp/lxmert-base-uncased"
    assert VqaConfig(backbone="lxmert").recipe(438_183, 768).lxmert is None
