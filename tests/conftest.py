import os
import shutil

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


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program and (driver := shutil.which("chromedriver"))):
        pytest.skip("Chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "no-first-run", f"user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    flags += ["disable-gpu", "disable-quic", "disable-sync", "disable-background-networking"]
    flags += ["disable-component-update"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")  # Chromium will not start as root without it
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session
