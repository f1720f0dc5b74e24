import pytest
from support.supervised import Supervised


@pytest.fixture
def jobs(heapscope, one_python, tmp_path):
    supervised = Supervised(heapscope, one_python, tmp_path)
    yield supervised
    supervised.close()
