import pytest

from tests.notebook.kernels import PRELUDE, Kernel


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    yield kernel
    kernel.shut_down()


@pytest.fixture
def kernel(shared_kernel):
    """A kernel with the extension and the prelude's plan, and nothing open."""
    shared_kernel.run("%reset -f\n%reload_ext sdax_hamilton\n" + PRELUDE)
    yield shared_kernel
    shared_kernel.stop_what_runs()
    shared_kernel.run("%load_ext sdax_hamilton\n%scopes abort")


@pytest.fixture
def own_kernel(tmp_path):
    """A kernel that has never loaded the extension, for a test that ends or patches it."""
    kernel = Kernel(tmp_path)
    kernel.run(PRELUDE)
    yield kernel
    kernel.shut_down()
