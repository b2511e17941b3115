import pytest

from support.fake_models import replace_species_classifier


@pytest.fixture(scope="module")
def classifiers(built_in_classifiers):
    """One fake species classifier that detects nothing."""
    return replace_species_classifier(built_in_classifiers)
