from hypothesis import settings

pytest_plugins = ["tests.tiers"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100
)
settings.load_profile("seeded")
