import pytest

from edgesound.common.errors import ConfigError
from edgesound.store.failover_log import FailoverEventLog


def test_acquire_rejects_a_second_recorder(tmp_path):
    with FailoverEventLog(tmp_path, "a"), pytest.raises(ConfigError, match="already running"):
        FailoverEventLog(tmp_path, "b")
