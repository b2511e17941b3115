"""Run by Home Assistant's own test harness, in its own environment, on $MESSAGES."""

import json
import os

import pytest
from pytest_homeassistant_custom_component.common import async_fire_mqtt_message


@pytest.mark.parametrize("expected_lingering_timers", [True])
async def test_publish_updates_entities(hass, mqtt_mock, caplog, expected_lingering_timers):
    async def publish_and_get_states(messages):
        for topic, payload, _ in messages:
            async_fire_mqtt_message(hass, topic, payload)
            await hass.async_block_till_done()
        return {state.entity_id.replace("oak_07_", ""): state for state in hass.states.async_all()}

    initial_messages, updates, offline_messages = json.loads(os.environ["MESSAGES"])
    states = await publish_and_get_states(initial_messages)
    assert len(states) == 9
    assert states["binary_sensor.chainsaw"].state == "off"
    assert (states["sensor.faults"].state, states["sensor.sound_level"].state) == (
        "none",
        "unknown",
    )
    states = await publish_and_get_states(updates)
    assert states["binary_sensor.chainsaw"].state == states["binary_sensor.problem"].state == "on"
    assert states["binary_sensor.quarry_s_blast"].state == "off"
    assert states["sensor.last_species"].state == "Tawny Owl"
    assert states["event.detection"].attributes["label"] == "Strix aluco"
    assert (states["sensor.sound_level"].state, states["sensor.battery"].state) == ("41.5", "80")
    assert states["sensor.faults"].state == "silence, heat"
    assert {state.state for state in (await publish_and_get_states(offline_messages)).values()} == {
        "unavailable"
    }
    warnings = [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]
    assert not [record for record in warnings if "mqtt" in record.name or "template" in record.name]
