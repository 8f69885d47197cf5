import os
import shutil
import sys

import pytest

from tests.cli.conftest import in_own_folder  # noqa: F401
from tests.install.support import cached, copy_checkout, shell


def pip_install(environment, requirement, **variables):
    shell(sys.executable, "-m", "venv", "--without-pip", environment)
    python = environment / "bin/python"
    shell(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, **variables)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder with gesso installed in every way, from a checkout that is gone."""
    root = tmp_path_factory.mktemp("installed")
    checkout = copy_checkout(root / "checkout")
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), (*author, "commit", "--no-verify", "-m", "All")):
        shell("git", *arguments, cwd=checkout)
    (root / "tmp").mkdir()
    building = cached(root) | {"TMPDIR": root / "tmp", "SKBUILD_BUILD_DIR": "build-wheel"}

    def make(*arguments):
        shell("make", *arguments, cwd=checkout, **building)

    make("install", "PREFIX=/opt/a b", f"DESTDIR={root}/staged")
    shutil.copytree(root / "staged/opt/a b", root / "moved", symlinks=True)
    make("uninstall", f"DESTDIR={root}/staged")
    make("install", "deb", "wheel", f"PREFIX={root}/prefix")
    [package], [wheel] = checkout.glob("build/*.deb"), checkout.glob("build/*.whl")
    shell("dpkg-deb", "--extract", shutil.copy(package, root / "gesso.deb"), root / "deb")
    pip_install(root / "wheel", wheel)
    without_cuda = f"{os.environ.get('CMAKE_FLAGS', '')} -DGESSO_CUDA=OFF"  # the wheel has it, and it is slow to build
    pip_install(root / "git", f"git+file://{checkout}", **building, CMAKE_ARGS=without_cuda)
    shutil.rmtree(checkout)
    shutil.rmtree(root / "tmp")
    return root
