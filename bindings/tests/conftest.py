"""What the tests share. `.ci/bindings` builds what they need and runs them."""

from pathlib import Path

import kgdial
import pytest
from support import DIALOGS, FILMS, RESTAURANTS, SMALL


@pytest.fixture(scope="session")
def walker() -> kgdial.Walker:
    return kgdial.Walker.train(FILMS, DIALOGS, device="cpu", threads=1, **SMALL)


@pytest.fixture(scope="session")
def model(walker: kgdial.Walker, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("models") / "films.safetensors"
    walker.save(path)
    return path


@pytest.fixture(scope="session")
def ikg() -> kgdial.Ikg:
    return kgdial.Ikg.open(RESTAURANTS, device="cpu", threads=1)
