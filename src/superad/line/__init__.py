"""The equipment around a station: the line's plan, cameras, the PLC's registers and MQTT."""
