import pytest
from hypothesis import HealthCheck, settings

# Seeded, and patient with the first example, which may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def encoder():
    """A real sentence encoder. Tests that need it are skipped where it cannot be downloaded."""
    from nearbayes.errors import InputError, MissingExtraError
    from nearbayes.features.encoder import SentenceEncoder

    try:
        return SentenceEncoder("Xenova/all-MiniLM-L6-v2")
    except (InputError, MissingExtraError) as error:
        if isinstance(error, InputError) and "Cannot get" not in str(error):
            raise
        pytest.skip(str(error))
