from hypothesis import HealthCheck, settings

# Seeded, and patient with the first example, which may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
