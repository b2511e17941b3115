"""Messages for Home Assistant. tests/slow runs them through Home Assistant itself."""

import json

import soundfile

from edgesound.config.mqtt import HomeAssistantSettings
from edgesound.mqtt.home_assistant import HomeAssistantPublisher, build_discovery, build_rule_key
from edgesound.protocol.status import StationStatus
from support.broker import Subscriber
from support.samples import build_alert, build_detection, build_events, number_events, read_audio
from support.tools import BackgroundCommand, run_edgesound, wait_until

STATUS = StationStatus(log="aa", first=1, last=0, sent=0)


def get_updates(publisher, is_upload_paused=False):
    messages = publisher.build_update_messages(lambda: STATUS, is_upload_paused=is_upload_paused)
    return {message.topic.split("/")[-1]: json.loads(message.payload) for message in messages}


def test_build_update_messages_reports_only_current_state():
    now_s = 104
    discovery = build_discovery("oak-07", ["chainsaw"], "dBFS", "1", battery=False)
    publisher = HomeAssistantPublisher(HomeAssistantSettings(), discovery, lambda: now_s)
    publisher.record_events(
        number_events(
            build_events(build_detection(), build_detection(range="unexpected", common_name="Emu"))
        )
    )
    assert get_updates(publisher)["detection"]["species"] == "Tawny Owl"
    publisher.record_events(
        number_events(build_events(build_detection(), build_alert(), build_alert("closed")))
    )  # while the link is down
    now_s += 3600
    assert (
        json.loads(publisher.build_initial_messages(STATUS)[-1].payload)["alert_chainsaw"] is False
    )
    assert get_updates(publisher) == {}
    publisher.record_events(number_events(build_events(build_detection(3600), build_alert())))
    assert list(get_updates(publisher, is_upload_paused=True)) == ["state"]


def test_record_events_turns_the_alert_sensor_on_only_for_likely():
    discovery = build_discovery("oak-07", ["chainsaw"], "dBFS", "1", battery=False)
    publisher = HomeAssistantPublisher(HomeAssistantSettings(), discovery, lambda: 0)
    states = []
    for event in build_events(build_alert(confidence="possible"), build_alert()):
        publisher.record_events([event])
        states.append(json.loads(publisher.build_initial_messages(STATUS)[-1].payload))
    assert [state["alert_chainsaw"] for state in states] == [False, True]


def test_build_discovery_keeps_rule_names_out_of_templates():
    name = "x }}{{ states('secret') }}"
    entity = build_discovery("a", [name], None, "1", battery=False)["components"][
        build_rule_key(name)
    ]
    assert "secret" not in entity["value_template"] + entity["unique_id"]


def test_run_updates_the_alert_sensor_for_live_alerts_only(
    microphone, broker, recorder_file, scene, tmp_path
):
    run_edgesound("run", "--config", recorder_file(), "--input", scene)
    soundfile.write(
        tmp_path / "saw.wav", read_audio(scene, 32_000)[8 * 32_000 : 16 * 32_000], 32_000
    )
    mqtt = {"url": broker.start().url}
    config = recorder_file(audio={"device": "fieldmic"}, mqtt=mqtt, home_assistant="on")
    with (
        Subscriber(broker, "#") as subscriber,
        BackgroundCommand(
            tmp_path, "run", "--config", config, env=microphone.plug_in().env
        ) as recorder,
    ):
        recorder.wait_for_output("Listening")
        wait_until(lambda: len(subscriber.list_messages("alert")) == 2)
        assert not any(state["alert_chainsaw"] for state in subscriber.list_messages("ha/state"))
        microphone.play_file(tmp_path / "saw.wav")
        wait_until(lambda: subscriber.list_messages("ha/state")[-1]["alert_chainsaw"])
        recorder.stop()
        wait_until(lambda: not subscriber.list_messages("ha/state")[-1]["alert_chainsaw"])
    topic, discovery = subscriber.messages[0]
    assert topic == "homeassistant/device/edgesound_oak-07/config"
    assert {"species", "detection", "alert_chainsaw", "level", "problem"} <= {
        *discovery["components"]
    }
