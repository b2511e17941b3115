"""Delivery of logged events to an MQTT broker."""
