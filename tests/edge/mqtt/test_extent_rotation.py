from edgesound.mqtt.extent_rotation import MAX_EXTENTS, ExtentRotation
from edgesound.protocol.status import Extent


def test_select_extents_stays_small_and_limits_sweeps_on_a_flapping_link():
    extents = [Extent(log=f"log-{index}", first=1, last=9, sent=9) for index in range(300)]
    rotation, extra_status_count = ExtentRotation(), 0
    for now_s in range(0, 36_000, 60):
        rotation.request_sweep()
        rotation.select_extents(extents, now_s, 60)
        while rotation.has_unreported(now_s):
            assert len(rotation.select_extents(extents, now_s, 60)) <= MAX_EXTENTS
            extra_status_count += 1
    assert 500 < extra_status_count <= 600 + 2 * 23  # one per heartbeat, and the first two sweeps
    selections = [rotation.select_extents(extents, 0, 60) for _ in range(100)]
    assert all(len(selected) == 6 and selected[:3] == extents[:3] for selected in selections)
    assert {extent for selected in selections for extent in selected} == set(extents)
