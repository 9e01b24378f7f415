import jax
import pytest


@pytest.fixture(params=["cpu", "cuda", "tpu"], scope="module")
def platform(request):
    """Runs, on whatever device is here, the formulation that the named platform would get."""

    def choose(*arguments, default, **branches):
        return branches.get(request.param, default)(*arguments)

    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax.lax, "platform_dependent", choose)
        yield request.param
    jax.clear_caches()
